"""What a user can say about a file, and the column names that npsim knows without being told."""

import codecs
import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npsim.errors import UsageError

Row = tuple[int, Sequence[Any]]  # where it starts in its file, from 1, and its cells

_TEXT = "text|sentence|sent|question|string|phrase|query|ticket|message|title|utterance|s|q"
PAIR_NAME = re.compile(rf"({_TEXT})?[ab]|({_TEXT})[12]|first|second|left|right")
SECOND_NAME = re.compile(
    rf"({_TEXT})?b|({_TEXT})2|second|right|(answer|faq|passage|document|positive)s?"
)
TEXT_NAME = re.compile(
    r"(text|sentence|question|query|ticket|message|title|subject|body|description|content|comment"
    r"|answer|faq|premise|hypothesis|anchor|positive|passage|document|summary|review|issue|problem|complaint|request)s?"
)
LABEL_NAME = re.compile(
    r".*label|(gold|similarity|relatedness)?(score|rating)|similarity|relatedness|gold|quality|target"
    r"|(is)?(duplicate|paraphrase|match|same|similar)|sim|y"
)
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|no|nr|number|key|index|uuid)|[qs]?id|idx|#)[\W_]*\d?|.*[a-z]I[Dd]"
)
_EVERYDAY = set("a b y no first second left right same match gold positive negative".split())


def squeezed(name: str) -> str:
    """`Text A`, `text_a` and `textA` are one name."""
    return re.sub(r"[\W_]", "", name.lower()) or name


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def _evidence(name: str) -> int:
    """2 for a name that marks a header by itself; 1 for one that is everyday text too."""
    word, one_word = squeezed(name), len(name.split()) == 1
    if word in _EVERYDAY or (is_id_name(name) and not one_word and not word.endswith("id")):
        return 1
    known = any(names.fullmatch(word) for names in (PAIR_NAME, TEXT_NAME, LABEL_NAME))
    if (known and (one_word or not word.endswith("label"))) or (
        is_id_name(name) and len(name.split()) <= 2
    ):
        return 2
    return 0


@dataclass(frozen=True)
class Layout:
    """Each is found from the file unless it is given. A column is a name, or a number from 1."""

    text_column: Any = None  # one or several
    label_column: str | int | None = None  # "none" for matching pairs without labels
    id_column: str | int | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        separator = {"tab": "\t", "\\t": "\t"}.get(self.separator or "", self.separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise UsageError(f"separator must be one character or `tab`, not {separator!r}.")
        object.__setattr__(self, "separator", separator)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise UsageError(f"Unknown encoding {self.encoding!r}.") from error

    @property
    def text_columns(self) -> list[str]:
        given = self.text_column
        return [str(name) for name in ([given] if isinstance(given, str | int) else given or [])]

    def evidence(self, cells: Sequence[str]) -> int:
        """How much a row looks like a header, by usual names and the user's. From 2 it is one."""
        given = map(
            str, (*self.text_columns, self.label_column or "none", self.id_column or "none")
        )
        wanted = {squeezed(name) for name in given if not name.isdigit() and name != "none"}
        return sum(
            4 if squeezed(cell) in wanted else _evidence(cell)
            for cell in map(str.strip, cells)
            if cell
        )

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Layout":
        """From a function's spare keywords, all of which must be fields."""
        rest = dict(options)
        layout = take_layout(rest)
        if rest:
            raise UsageError(f"Unknown option: {', '.join(rest)}.")
        return layout


def take_layout(options: dict[str, Any]) -> Layout:
    """Move the keywords that describe a file out of `options`."""
    names = [field.name for field in dataclasses.fields(Layout)]
    return Layout(**{name: options.pop(name) for name in names if name in options})
