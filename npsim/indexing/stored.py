"""What an index's file says of its model, and the files of formats 1 and 2."""

import contextlib
import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from npsim.errors import StorageError
from npsim.indexing import database
from npsim.indexing.corpus import Corpus
from npsim.indexing.header import Header
from npsim.model import storage
from npsim.model.builtin import BUILT_IN, built_in, is_built_in
from npsim.model.model import Model
from npsim.nn.inference import Embedded
from npsim.runtime.files import PathLike, Source, is_path
from npsim.tables.texts import Records


def is_index(source: Source) -> bool:
    return is_path(source) and (database.is_database(source) or storage.is_stored(source))


def about(model: Model, rank: str) -> dict[str, Any]:
    return {
        "model": model.fingerprint,
        "text_rules": model.vectors.tokenizer.rules,
        "built_in": is_built_in(model),
        "rank": rank,
    }


def model_of(path: PathLike, record: dict[str, Any], given: Model | None) -> Model:
    """Without a `given` model, take the built-in one that made the index."""
    names = BUILT_IN if record.get("built_in", True) else ()  # Format 1 does not say.
    candidates = [given] if given else map(built_in, names)
    model = next((each for each in candidates if each.fingerprint == record["model"]), None)
    if model is None:
        raise StorageError(
            f"{path} was made with another model. Use that model, or index the corpus again."
        )
    if record["text_rules"] == model.vectors.tokenizer.rules:
        return model
    # Queries must be read as the corpus was.
    return dataclasses.replace(model, vectors=model.vectors.with_rules(record["text_rules"]))


def read_earlier_format(path: PathLike, given: Model | None) -> tuple[Corpus, str]:
    """-> the rows, and the index's own way to rank them. Its shortlist is made afresh."""
    with storage.read(path, "index") as (record, tensors):
        model = model_of(path, record, given)
        fields, ids, others = json.loads(storage.tensor_text(tensors["rows"]))
        if any(len(column) != len(ids) for column in (*fields.values(), *others.values())):
            raise ValueError("its columns differ in length")
        places = np.arange(1, len(ids) + 1)
        has_ids = ids != places.tolist() and ids[:1] != ["row 1"]
        records = Records(ids, fields, others, "id" if has_ids else None)
        vectors = [tensors[f"vectors.{k}"] for k in range(len(model.members))]
        by_column, width = tensors.get("by_column"), model.ensemble.width
        fits = by_column is None or by_column.shape == (len(ids), width * len(vectors))
        if not fits or any(y.shape != (len(ids), width) for y in vectors):
            raise ValueError("its vectors do not fit its texts")
        header = dataclasses.replace(Header.of(records), knows_names=False)
        embedded = Embedded(model.tokenize(records.texts), vectors)
        return Corpus(model, header, records, embedded, by_column, places), record["rank"]


def migrate(path: PathLike, model: Model) -> None:
    """Put a file of the current format in the place of an earlier one, whole or not at all."""
    from filelock import FileLock

    if not os.path.isfile(path):
        raise StorageError(f"{path}: no such index file.")
    lock = Path(f"{path}.lock")
    try:
        with FileLock(lock):  # Or a second process might undo the first one's change.
            if not database.is_database(path):
                corpus, rank = read_earlier_format(path, model)
                database.create(path, corpus, about(corpus.model, rank))
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error
    with contextlib.suppress(OSError):  # On Windows it stays while another process waits for it.
        lock.unlink()
