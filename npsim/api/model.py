"""The `Model` that users hold. Each of its jobs is one call to the layers below.

Jobs are imported on first use, so that a program which only scores starts quickly.
"""

from typing import TYPE_CHECKING, Any

from npsim.api.sentence_transformers import LikeSentenceTransformers
from npsim.model import model as core
from npsim.model.builtin import as_model
from npsim.model.file import save_model
from npsim.runtime.files import PathLike, Source
from npsim.text.inputs import as_texts

if TYPE_CHECKING:
    from npsim.indexing.hits import Hit
    from npsim.indexing.index import Index
    from npsim.inspection.explanation import Explanation
    from npsim.jobs.dedupe import Duplicates
    from npsim.training.config import TrainConfig


class Model(LikeSentenceTransformers):
    """Get one from `npsim.train` or `npsim.load`. It never changes, so threads can share it."""

    @classmethod
    def of(cls, model: core.Model) -> Model:
        return cls(*model.fields())

    @property
    def settings(self) -> TrainConfig:
        """The settings that it was trained with."""
        from npsim.training.config import recalled

        return recalled(self.spec, self.provenance)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which needs no other."""
        save_model(self, path)

    def index(self, corpus: Source, **options: Any) -> Index:
        """See `npsim.index`."""
        from npsim.jobs.search import index

        return index(corpus, self, **options)

    def search(
        self, queries: Source, corpus: Source, k: int = 10, **options: Any
    ) -> list[Hit] | list[list[Hit]]:
        """See `npsim.search`."""
        from npsim.jobs.search import search

        return search(queries, corpus, self, k, **options)

    def dedupe(self, texts: Source, **options: Any) -> Duplicates:
        """See `npsim.dedupe`."""
        from npsim.jobs.dedupe import dedupe

        return dedupe(texts, self, **options)

    def classify(
        self, texts: Source, threshold: float | None = None, threads: int | None = None
    ) -> Any:
        """A category for each text, or None where none fits. One string gives one category."""
        from npsim.jobs.classify import verdicts

        found = [each.category for each in verdicts(self, as_texts(texts), threshold, threads)]
        return found[0] if isinstance(texts, str) else found

    def explain(self, a: str, b: str) -> Explanation:
        """See `npsim.explain`."""
        from npsim.inspection.explanation import explain

        return explain(a, b, self)


def load(path: PathLike | None = None) -> Model:
    """Open a saved model, `hf://owner/name`, or `base` (the default), `mean` or `multilingual`."""
    return Model.of(as_model(path))
