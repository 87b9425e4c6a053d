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
TEXT_NAME = re.compile(
    r"(text|sentence|question|query|ticket|message|title|subject|body|description|content|comment"
    r"|answer|faq|premise|hypothesis|anchor|positive|passage|document|summary|review)s?"
)
LABEL_NAME = re.compile(
    r"(gold|similarity|relatedness)?(label|score|rating)|similarity|relatedness|gold|quality|target"
    r"|(is)?(duplicate|paraphrase|match|same|similar)|sim|y"
)
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|no|nr|number|key|index|uuid)|[qs]?id|idx|#)[\W_]*\d?|.*[a-z]I[Dd]"
)


def squeezed(name: str) -> str:
    """`Text A`, `text_a` and `textA` are one name."""
    return re.sub(r"[\W_]", "", name.lower()) or name


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def is_known_name(name: str) -> bool:
    known = (PAIR_NAME, TEXT_NAME, LABEL_NAME)
    return any(names.fullmatch(squeezed(name)) for names in known) or (
        is_id_name(name) and len(name.split()) <= 2 and not re.search(r" \d$", name)
    )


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

    def names(self, cell: str) -> bool:
        """Whether a cell is the name of a column, a usual one or one that the user gave."""
        given = [
            str(name) for name in (*self.text_columns, self.label_column, self.id_column) if name
        ]
        wanted = {squeezed(name) for name in given if not name.isdigit() and name != "none"}
        return squeezed(cell) in wanted or is_known_name(cell)


def take_layout(options: dict[str, Any]) -> Layout:
    """Move the keywords that describe a file out of `options`."""
    names = [field.name for field in dataclasses.fields(Layout)]
    return Layout(**{name: options.pop(name) for name in names if name in options})
