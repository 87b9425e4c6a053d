"""Texts from whatever a Python caller has: a string, a list, a NumPy array or a frame's column."""

import numbers
from collections.abc import Iterable
from typing import Any

from npsim.errors import UsageError


def as_texts(texts: Any) -> list[str]:
    if isinstance(texts, str):
        return [texts]
    if (
        len(getattr(texts, "shape", [0])) != 1
        or isinstance(texts, bytes | dict)
        or not isinstance(texts, Iterable)
    ):
        raise UsageError(f"Expected a text or one column of texts, not {type(texts).__name__}.")
    ways = (getattr(texts, name, None) for name in ("tolist", "to_list", "to_pylist"))
    as_list = next(filter(None, ways), None)
    items = as_list() if as_list else list(texts)
    if set(map(type, items)) <= {str}:
        return items
    for place, item in enumerate(items):
        if not (isinstance(item, str | numbers.Number) or is_missing(item)):
            raise UsageError(f"Item {place} is {type(item).__name__}, not a text.")
    return [as_text(item) for item in items]


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA."""
    if isinstance(value, float):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def as_text(value: Any) -> str:
    """A cell as it reads: a missing one is blank, and a spreadsheet's 12.0 is 12."""
    if type(value) is str:
        return value
    if is_missing(value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
