"""The five named benchmarks, with their splits fixed."""

import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from npsim.data.downloads import fetch, local_file, pinned
from npsim.errors import NpsimError
from npsim.tables.labels import settle_range
from npsim.tables.layout import Layout
from npsim.tables.pairs import Pairs, read_pairs

SPLITS = ("train", "dev", "test")

Rows = list[tuple[str, ...]]  # text, text, label, and for STS 2016's test split a category


def fields(name: str) -> list[list[str]]:
    """Split at tabs and line feeds only: in these files a quote is ordinary text."""
    text = fetch(name).read_bytes().decode("utf-8-sig").removesuffix("\n")
    return [line.removesuffix("\r").split("\t") for line in text.split("\n")]


def _sick(split: str) -> Rows:
    name = {"train": "train", "dev": "trial", "test": "test_annotated"}[split]
    return [(row[1], row[2], row[3]) for row in fields(f"sick/SICK_{name}.txt")[1:]]


def _stsb(split: str) -> Rows:
    return [(row[5], row[6], row[4]) for row in fields(f"stsb/sts-{split}.csv")]


def _sts16(split: str) -> Rows:
    """Train on 2012 to 2014, and choose on 2015."""
    years = {"train": "201[234]", "dev": "2015", "test": "2016"}[split]
    rows: Rows = []
    for name in pinned():
        if found := re.fullmatch(rf"sts/{years}-\w+/\w+\.input\.(.+)\.txt", name):
            category = found.groups() if split == "test" else ()
            lines = zip(fields(name), fields(name.replace(".input.", ".gs.")), strict=False)
            rows += [(row[0], row[1], gold[0], *category) for row, gold in lines if gold[0].strip()]
    return rows


def _pit(split: str) -> Rows:
    """The label is the number of yes votes out of five, or in the test split an expert's grade."""
    train_file = local_file("pit2015/train.data")
    if split == "test" or (train_file and train_file.exists()):
        rows = fields(f"pit2015/{split}.data")
    else:
        rows = fields("pit2015/dev.data")
        held_out = set(sorted({row[0] for row in rows}, key=int)[::5])
        rows = [row for row in rows if (row[0] in held_out) == (split == "dev")]
    return [(row[2], row[3], row[4].lstrip("(")[0]) for row in rows]


def _msrp(split: str) -> Rows:
    rows = fields(f"msrp/msr_paraphrase_{'test' if split == 'test' else 'train'}.txt")[1:]
    if split != "test":
        rows = [row for k, row in enumerate(rows) if (k % 10 == 0) == (split == "dev")]
    return [(row[3], row[4], row[0]) for row in rows]


BENCHMARKS: dict[str, tuple[Callable[[str], Rows], tuple[float, float], str]] = {
    "sick": (_sick, (1.0, 5.0), "graded"),
    "sts16": (_sts16, (0.0, 5.0), "graded"),
    "pit": (_pit, (0.0, 5.0), "graded"),
    "stsb": (_stsb, (0.0, 5.0), "graded"),
    "msrp": (_msrp, (0.0, 1.0), "binary"),
}


def benchmark_name(data: Any) -> str | None:
    """The benchmark that `data` names. A file of the same name comes first."""
    name = data.partition(":")[0] if isinstance(data, str) else None
    return name if name in BENCHMARKS and not os.path.isfile(data) else None


def load_pairs(data: Any, split: str, layout: Layout = Layout(), label_range: Any = None) -> Pairs:  # noqa: B008
    """Whatever DATA may be. `split` applies to a benchmark that is named without one."""
    name = benchmark_name(data)
    if name is None:
        return read_pairs(data, layout, label_range)
    split = data.partition(":")[2] or split
    if split not in SPLITS:
        raise NpsimError(f"{data}: the split must be train, dev or test.")
    read, own_range, kind = BENCHMARKS[name]
    try:
        a, b, labels, *category = zip(*read(split), strict=True)
        values = np.array(labels, float)
    except (ValueError, IndexError) as error:
        raise NpsimError(
            f"The files of {name}:{split} are not laid out as expected: {error}."
        ) from error
    limits = settle_range(
        values, label_range or own_range, lambda k: f"{name}:{split}, pair {k + 1}"
    )
    groups = np.array(category[0]) if category else None
    return Pairs(f"{name}:{split}", list(a), list(b), values, limits, kind, groups, True)
