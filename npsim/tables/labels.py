"""Labels as people write them, and their range."""

import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from npsim.errors import NpsimError, UsageError
from npsim.text.inputs import as_text

_WORDS = dict.fromkeys(
    "yes y true t ja wahr oui vrai sí si verdadero duplicate same match".split(), 1.0
)
_WORDS |= dict.fromkeys("no n false f nein falsch non faux falso different".split(), 0.0)
_WORDS |= dict.fromkeys("similar paraphrase equivalent".split(), 1.0)
_WORDS |= dict.fromkeys("unique distinct mismatch dissimilar".split(), 0.0)
_NEGATED = re.compile(r"(not?|non)[ _-]?(a )?(duplicate|match|same|similar|paraphrase|equivalent)")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")


def parse_label(cell: Any) -> float | None:
    """`4.5`, `4,5`, `80%`, `yes` or `TRUE` as a number; None for anything else."""
    text = (
        unicodedata.normalize("NFKC", as_text(cell))
        .strip()
        .lower()
        .replace("−", "-")
        .removeprefix("'")
    )
    if text in _WORDS:
        return _WORDS[text]
    if _NEGATED.fullmatch(text):
        return 0.0
    number = text.removesuffix("%").rstrip()
    if len(number) > 40 or not _NUMBER.fullmatch(number):
        return None
    value = float(number.replace(",", ".")) / (1 if number == text else 100)
    return value if math.isfinite(value) else None


def settle_range(values: Any, given: Any, place: Callable[[int], str]) -> tuple[float, float]:
    """The given range, or else the labels' own, rounded outward. Refuse a label that strays."""
    if given is None:
        _refuse_placeholder(values, place)
        low, high = _bulk(values)
        advice = "is far from the others. Mend it, or pass [[label_range]], low and high"
    else:
        low, high = check_range(given)
        advice = f"is outside the range {low:g} to {high:g}"
    if len(strays := np.flatnonzero((values < low) | (values > high))):
        raise NpsimError(f"{place(int(strays[0]))}: the label {values[strays[0]]:g} {advice}.")
    return (
        (low, high) if given else (float(math.floor(values.min())), float(math.ceil(values.max())))
    )


def _refuse_placeholder(values: Any, place: Callable[[int], str]) -> None:
    """People write -1 beside grades, or any other number beside 0 and 1, for "not labelled"."""
    distinct = set(np.unique(values).tolist())
    others = distinct - {0, 1}
    negative = {value for value in distinct if value < 0}
    if negative and negative <= {-1, -9, -99, -999} and len(distinct) > 2:
        suspect = max(negative)
    elif len(distinct) == 3 and len(others) == 1 and not 0 < min(others) <= 5:
        suspect = min(others)
    else:
        return
    raise NpsimError(
        f"{place(int(np.argmax(values == suspect)))}: the label {suspect:g} may mean "
        '"not labelled". Delete such rows, or if it is a grade, pass [[label_range]], low and high.'
    )


def check_range(given: Any) -> tuple[float, float]:
    try:
        low, high = map(float, given)
    except TypeError, ValueError:
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise UsageError(f"label_range must be two numbers, the lower first, not {given!r}.")
    return low, high


def _bulk(values: Any) -> tuple[float, float]:
    """Limits that no honest label passes: those of the middle labels, with room to spare."""
    ordered, trim = np.sort(values), max(1, len(values) // 50)
    if len(values) < 4:
        return -math.inf, math.inf
    low, high = math.floor(ordered[trim]), math.ceil(ordered[-1 - trim])
    if len(values) >= 30 and (low, high) == (0, 1) and np.isin(ordered[trim:-trim], (0, 1)).all():
        return 0, 1  # yes/no labels
    room = max(high - low, 1) * (1.5 if len(values) >= 30 and high > low else 5)
    return low - room, high + room
