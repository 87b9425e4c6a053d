"""What a user can say about a file, and the column names that npsim knows without being told."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from npsim.errors import UsageError

_SIDE = "text|sentence|sent|question|string|phrase|query|ticket|message|title|utterance|word|s|q"
PAIR_NAME = re.compile(rf"({_SIDE})?[ab]|({_SIDE})[12]|first|second|left|right")
SECOND_NAME = re.compile(
    rf"({_SIDE})?b|({_SIDE})2|second|right|(answer|faq|passage|document|positive)s?"
)
TEXT_NAME = re.compile(
    r"(text|sentence|question|query|ticket|message|title|subject|body|description|content|comment"
    r"|answer|faq|premise|hypothesis|anchor|positive|passage|document|summary|review|issue|problem"
    r"|complaint|request|feedback|detail|utterance|abstract|tweet)s?"
)
LABEL_NAME = re.compile(
    r".*label|(gold|similarity|relatedness)?(score|rating)|similarity|relatedness|gold|quality"
    r"|target|(is)?(duplicate|paraphrase|match|same|similar)|sim|y"
)
CATEGORY_NAME = re.compile("category|intent")
FIELD_NAME = re.compile(
    r"(first|last|given|full|sur|company|product|customer)?name|address|street|city|town|country"
    r"|zip(code)?|post(al)?code|(tele)?phone|email|company|brand|product|price|year|authors?"
    r"|customer|vendor|supplier|payee|date|amount|sku|state"
)
ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|no|nr|number|key|index|uuid|ref)|[qs]?id|idx|#)[\W_]*\d?|.*[a-z]I[Dd]"
)


def squeezed(name: str) -> str:
    """`Text A`, `text_a` and `textA` are one name."""
    return re.sub(r"[\W_]", "", name.lower()) or name


@dataclass(frozen=True)
class Layout:
    """Each is found from the file unless it is given. A column is a name, or a number from 1."""

    text_column: Any = None  # This may be one column or several.
    label_column: str | int | None = None  # "none" stands for matching pairs without labels.
    id_column: str | int | None = None
    separator: str | None = None  # "none" stands for a file of one column.
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    category_column: str | int | None = None

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not re.fullmatch(r'none|[^"\r\n]', self.separator):
            raise UsageError(
                f"separator must be one character, `tab` or `none`, not {self.separator!r}."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise UsageError(f"Unknown encoding {self.encoding!r}.") from error

    @property
    def text_columns(self) -> list[str]:
        if isinstance(self.text_column, str | int):
            return [str(self.text_column)]
        return [str(name) for name in self.text_column or []]

    @property
    def given_names(self) -> set[str]:
        columns = *self.text_columns, self.label_column, self.id_column, self.category_column
        given = map(str, filter(None, columns))
        return {squeezed(name) for name in given if not name.isdigit() and name != "none"}

    @classmethod
    def of(cls, options: dict[str, Any]) -> Layout:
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
