"""An npsim model as the only module of a `SentenceTransformer`. PyTorch just carries the result."""

from typing import Any

import torch
from sentence_transformers import SentenceTransformer

from npsim.errors import NpsimError


class _Encoder(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.npsim_model = model
        self.get_embedding_dimension = model.get_embedding_dimension
        self.get_sentence_embedding_dimension = model.get_embedding_dimension

    def preprocess(self, texts: list[str], prompt: str | None = None, **options: Any) -> Any:
        prompted = [prompt + text for text in texts] if prompt else texts
        return {"sentence_embedding": self.npsim_model.encode(prompted, convert_to_tensor=True)}

    tokenize = preprocess  # Earlier versions of the library call it this.

    def forward(self, features: Any, **options: Any) -> Any:
        return features

    def save(self, *arguments: Any, **options: Any) -> None:
        raise NpsimError("Save the npsim model itself, with its own `save`.")


def wrapped(model: Any) -> SentenceTransformer:
    return SentenceTransformer(modules=[_Encoder(model)], device="cpu")
