"""Give one spelling to texts that read alike. Every command goes through this one place.

A model records which version of these rules it was made with, and keeps that version for good.
"""

import functools
import unicodedata
from typing import NamedTuple

_NFKC = functools.partial(unicodedata.normalize, "NFKC")


class Normalizer(NamedTuple):
    """Unicode's NFKC form, with some characters replaced before it and some after it."""

    before: dict[str, str]
    after: dict[str, str]
    after_lower: dict[str, str]  # These make up for what `str.lower` leaves different.

    def normalize(self, text: str) -> str:
        if text.isascii():
            return text
        # Many texts come joined by zeros. NFKC is much faster on each of them by itself.
        parts = _replaced(text, self.before).split("\0")
        return _replaced("\0".join(map(_NFKC, parts)), self.after)

    def lower(self, text: str) -> str:
        if text.isascii():
            return text.lower()
        return _replaced(text.lower(), self.after_lower)


def _replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        if old in text:  # To look for a character is much faster than to replace none.
            text = text.replace(old, new)
    return text


_PUNCTUATION = {"‘": "'", "’": "'", "“": '"', "”": '"', "。": ".", "、": ","}
_SPACES = dict.fromkeys("\x85\u1680\u2028\u2029▁", " ")  # The last is the tokeniser's own mark.
_INVISIBLE = (
    "\xad\u034f\u061c\u180e\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2061\u2062\u2063\u2064\u2066\u2067\u2068\u2069\ufe0e\ufe0f\ufeff"
)
# NFKC alone would turn 10⁶ into 106.
_RAISED = {digit: f"^{_NFKC(digit)}" for digit in "⁰¹²³⁴⁵⁶⁷⁸⁹"}
_LOWERED = {digit: f"_{_NFKC(digit)}" for digit in "₀₁₂₃₄₅₆₇₈₉"}

NORMALIZERS = {
    1: Normalizer(
        before={},
        after=_PUNCTUATION | {"\ufeff": "", "\u200b": ""} | _SPACES,
        after_lower={"ς": "σ"},
    ),
    2: Normalizer(
        before=dict.fromkeys(_INVISIBLE, "") | _RAISED | _LOWERED,
        after=_PUNCTUATION | {"−": "-", "‐": "-"} | _SPACES,
        after_lower={"ς": "σ", "ß": "ss", "i\u0307": "i"},
    ),
}
TEXT_RULES = max(NORMALIZERS)  # New models get this version.
CURRENT = NORMALIZERS[TEXT_RULES]
