"""What code that was written for sentence-transformers expects of a model."""

from typing import Any

import numpy as np

from npsim.errors import UsageError, missing_extra
from npsim.model import model as core
from npsim.nn.arrays import Floats
from npsim.nn.ops import unit_forward

# These say how a transformer should work, and cannot change an npsim model's vectors.
WITHOUT_EFFECT = {"batch_size", "show_progress_bar", "convert_to_numpy", "device", "chunk_size"}
# These would change the vectors, so only their defaults are taken.
DEFAULTS = {"output_value": "sentence_embedding", "precision": "float32"}


class LikeSentenceTransformers(core.Model):
    similarity_fn_name = "cosine"

    def encode(
        self,
        texts: Any = None,
        threads: int | None = None,
        *,
        normalize_embeddings: bool = False,
        convert_to_tensor: bool = False,
        **options: Any,
    ) -> Any:
        """One float32 row per text, zero for a blank one. A single string gives a single vector.

        It takes the keywords of sentence-transformers' `encode` too.
        """
        if texts is None:
            texts = options.pop("sentences", options.pop("inputs", None))
        for name, value in options.items():
            if name not in WITHOUT_EFFECT and value not in (None, DEFAULTS.get(name)):
                raise UsageError(f"An npsim model cannot encode with {name}={value!r}.")
        vectors = super().encode(texts, threads)
        if normalize_embeddings:
            vectors = _units(vectors).reshape(vectors.shape)
        return _tensor(vectors) if convert_to_tensor else vectors

    encode_query = encode_document = encode

    def get_embedding_dimension(self) -> int:
        return self.ensemble.width * len(self.members)

    get_sentence_embedding_dimension = get_embedding_dimension

    def similarity(self, a: Any, b: Any) -> Any:
        """The cosine of each vector in `a` with each in `b`. It is not npsim's `score`."""
        return _like(a, _units(a) @ _units(b).T)

    def similarity_pairwise(self, a: Any, b: Any) -> Any:
        return _like(a, (_units(a) * _units(b)).sum(axis=1))

    def as_sentence_transformer(self) -> Any:
        """A real `SentenceTransformer`, for libraries that accept no other class."""
        try:
            from npsim.api.torch_module import wrapped
        except ImportError as error:
            raise missing_extra("distill", "as_sentence_transformer") from error
        return wrapped(self)


def _units(vectors: Any) -> Floats:
    rows = np.atleast_2d(np.asarray(vectors))
    if rows.dtype.kind not in "fiu" or rows.ndim != 2:
        raise UsageError("Expected vectors from `encode`. To compare texts, call `score`.")
    return unit_forward(np.ascontiguousarray(rows, np.float32))[0]


def _like(given: Any, result: Floats) -> Any:
    return _tensor(result) if type(given).__module__ == "torch" else result


def _tensor(array: Floats) -> Any:
    import torch

    return torch.from_numpy(array)
