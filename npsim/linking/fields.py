"""A column's cells, read as what they hold, and how alike the cells of two columns are."""

import datetime
import functools
import re
import zlib
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from npsim.nn.arrays import Floats, Ints
from npsim.retrieval.postings import overlap, tf_idf
from npsim.tables.layout import squeezed
from npsim.text.terms import Counts, gram_counts, plain

SAMPLE = 1000
MOSTLY = 0.8  # A column is of a kind if this share of its filled cells is.
NOT_QUITE = 0.8  # Two amounts are often near by chance, but seldom equal.
PHONE_DIGITS = 7  # Only the last digits are compared, as people leave out area and country codes.
BLANKS = {"", "na", "nan", "null", "none", "unknown"}  # These are `plain`, so n/a is among them.

_UNIT = r"(?:[^\w\s.,()-]{1,2}|[A-Z]{2,3}\$?|kr|zł)?"
_AMOUNT = re.compile(rf"[-(]?{_UNIT}\s?-?([.,]?\d[\d.,'\s]{{0,24}}?)-?\s?{_UNIT}\)?")
_AMOUNT_NAME = re.compile(r".*(price|amount|cost|total|rent|salary|revenue|balance|weight)s?")
_YEAR = re.compile(r"(1[5-9]|20)\d\d(\.0)?")
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?:[T ][\d:.+Z APM-]+)?")
_DIGITS = re.compile(r"([\d\s()+/.-]{4,24}?)(?:\.0|\s*(?:x|ext\.?)\s*\d+)?", re.IGNORECASE)

Similarity = Callable[[Ints, Ints], Floats]  # From two arrays of places in `values`, to 0..1.


class Field:
    """One column of one table. All work is done once for each distinct cell."""

    def __init__(self, name: str, cells: Sequence[str]) -> None:
        places: dict[str, int] = {}
        self.name = name
        self.value_of = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int64)
        self.values = [cell.strip() for cell in places]
        self.plain = ["" if text in BLANKS else text for text in plain(self.values)]
        self.is_blank = np.array([not text for text in self.plain], bool)
        filled = self.value_of[~self.is_blank[self.value_of]]
        self.sample = [self.values[k] for k in filled[:: 1 + len(filled) // SAMPLE]]
        self.kind = kind_of(name, self.sample)
        self._grams: Counts | None = None

    def grams(self) -> Counts:
        """Each distinct cell's runs of letters. One that repeats counts a little more."""
        if self._grams is None:
            self._grams = gram_counts(self.plain)
            self._grams.data = 1 + np.log(self._grams.data)
        return self._grams

    def forget_grams(self) -> None:
        self._grams = None

    def as_words(self) -> Field:
        """Amounts or dates that share digits are not alike, so each becomes a word of its own."""
        if self.kind == "amount":
            numbers = np.array(list(map(amount_of, self.values)))
        elif self.kind == "date":
            readings = np.array(list(map(days_of, self.values)))
            numbers = readings[:, np.isnan(readings).sum(axis=0).argmin()]
        else:
            return self
        words = ["" if np.isnan(x) else f"{zlib.crc32(x.tobytes()) >> 8:06x}" for x in numbers]
        spelt = Field(self.name, words)
        spelt.value_of = spelt.value_of[self.value_of]
        return spelt

    def mean(self, measure: Callable[[str], float]) -> float:
        return float(np.mean(list(map(measure, self.sample)))) if self.sample else 0.0


def kind_of(name: str, cells: list[str]) -> str:
    """`text`, or one of the keys of `_BY_KIND`. A `code` is digits of one length, as a zip is."""

    def mostly(test: Callable[[str], object]) -> bool:
        return sum(bool(test(cell)) for cell in cells) >= MOSTLY * len(cells)

    if not cells:
        return "text"
    if mostly(_DATE.fullmatch):
        return "date"
    if _AMOUNT_NAME.fullmatch(squeezed(name)) and mostly(_AMOUNT.fullmatch):
        return "amount"
    if mostly(_YEAR.fullmatch):
        return "year"
    if mostly(lambda cell: len(digits_of(cell)) >= PHONE_DIGITS):
        return "phone"
    usual_length = len(digits_of(sorted(cells, key=len)[len(cells) // 2]))
    if usual_length >= 4 and mostly(lambda cell: len(digits_of(cell)) == usual_length):
        return "code"
    return "amount" if mostly(_AMOUNT.fullmatch) else "text"


def digits_of(cell: str) -> str:
    """The digits of a phone number or the like, or nothing for any other cell."""
    found = _DIGITS.fullmatch(cell)
    has_decimals = found and found[1].count(".") == 1
    return re.sub(r"\D", "", found[1]) if found and not has_decimals else ""


def amount_of(cell: str) -> float:
    """`$1,299.50` and `1.299,50 €` are one amount. It has no sign. Anything else gives NaN."""
    found = _AMOUNT.fullmatch(cell)
    if not found:
        return np.nan
    *whole, last = re.split(r"([.,])", re.sub(r"['\s]", "", found[1]))
    marks = whole[1::2]
    # The last mark parts thousands if it comes twice, or is a lone comma before three digits.
    is_lone_comma = marks == [","] and len(last) == 3 and whole[0].strip("0")
    has_decimals = marks and marks.count(marks[-1]) == 1 and not is_lone_comma
    return float("".join(whole[::2]) + ("." if has_decimals else "") + last)


def days_of(cell: str) -> tuple[float, float]:
    """A date as a number of days, read with the day first and with the month first."""
    found = _DATE.fullmatch(cell)
    if not found:
        return np.nan, np.nan
    a, b, c = int(found[1]), int(found[3]), int(found[4])
    year = c if c > 99 else 2000 + c
    readings = [(a, b, c)] * 2 if len(found[1]) == 4 else [(year, b, a), (year, a, b)]

    def number(reading: tuple[int, int, int]) -> float:
        try:
            return datetime.date(*reading).toordinal()
        except ValueError:
            return np.nan

    return number(readings[0]), number(readings[1])


def shared_kind(left: Field, right: Field) -> str:
    kinds = {field.kind for field in (left, right) if field.sample} or {"text"}
    if "text" in kinds or ("date" in kinds and len(kinds) > 1):
        return "text"
    return next(kind for kind in ("date", "amount", "phone", "code", "year") if kind in kinds)


class Comparison:
    """Two columns that hold the same fact. In one table, both are the same column."""

    def __init__(self, left: Field, right: Field, kind: str, threads: int = 1) -> None:
        self.left, self.right, self.kind = left, right, kind
        fields = [left] if left is right else [left, right]
        self.right_start = len(left.values) * (left is not right)
        self.values = [value for field in fields for value in field.values]
        self.is_blank = np.concatenate([field.is_blank for field in fields])
        if kind == "text":
            grams = sparse.vstack([field.grams() for field in fields], format="csr")
            for field in fields:
                field.forget_grams()  # This is their last use, and they are large.
            self.similarity = _by_spelling(grams, threads)
        else:
            self.similarity = _BY_KIND[kind](self.values)

    @property
    def name(self) -> str:
        left, right = self.left.name, self.right.name
        return left if left == right else f"{left}={right}"

    def __call__(self, left_rows: Ints, right_rows: Ints) -> Floats:
        """From 0 to 1, or NaN where a cell is blank or cannot be read."""
        a, b = self.places(left_rows, right_rows)
        return np.where(self.is_blank[a] | self.is_blank[b], np.nan, self.similarity(a, b))

    def places(self, left_rows: Ints, right_rows: Ints) -> tuple[Ints, Ints]:
        """Where the cells of some distinct rows stand in `values`."""
        return self.left.value_of[left_rows], self.right.value_of[right_rows] + self.right_start


def _by_spelling(grams: Counts, threads: int) -> Similarity:
    """The mean of the cosine, and of how much of one cell stands within the other."""
    weights = tf_idf(grams)

    def similarity(a: Ints, b: Ints) -> Floats:
        cosine, a_within_b, b_within_a = overlap(weights, a, weights, b, threads)
        return ((cosine + np.maximum(a_within_b, b_within_a)) / 2).clip(max=1)

    return similarity


def _by_ratio(values: list[str]) -> Similarity:
    """A bank writes as negative what a ledger does not, so another sign is only not quite equal."""
    amounts = np.array(list(map(amount_of, values)))
    is_negative = np.array(["-" in value or "(" in value for value in values])

    def similarity(a: Ints, b: Ints) -> Floats:
        x, y = amounts[a], amounts[b]
        ratio = np.minimum(x, y) / np.maximum(x, y).clip(1e-30)
        is_equal = (x == y) & (is_negative[a] == is_negative[b])
        return np.where(is_equal, 1, NOT_QUITE * ratio**2)

    return similarity


def _by_date(values: list[str]) -> Similarity:
    """1/2/2024 may be either of two days, and the nearer reading counts."""
    days = np.array(list(map(days_of, values))).reshape(-1, 2)

    def similarity(a: Ints, b: Ints) -> Floats:
        gaps = abs(days[a] - days[b])
        return 0.7 ** np.fmin(gaps[:, 0], gaps[:, 1])

    return similarity


def _by_year(values: list[str]) -> Similarity:
    years = np.array(list(map(amount_of, values)))
    return lambda a, b: (1 - 0.7 * abs(years[a] - years[b])).clip(0)


def _by_digits(values: list[str], last: int) -> Similarity:
    """A spreadsheet drops leading zeros, so the digits are read as a number."""
    numbers = np.array([float(digits_of(value)[-last:] or "nan") for value in values])
    return lambda a, b: np.where(
        np.isnan(numbers[a] + numbers[b]), np.nan, numbers[a] == numbers[b]
    )


_BY_KIND: dict[str, Callable[[list[str]], Similarity]] = {
    "amount": _by_ratio,
    "date": _by_date,
    "year": _by_year,
    "phone": functools.partial(_by_digits, last=PHONE_DIGITS),
    "code": functools.partial(_by_digits, last=15),
}
