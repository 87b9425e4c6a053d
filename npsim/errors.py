"""The errors that npsim raises for what a user can mend."""

import re
from collections.abc import Callable
from typing import Any

_SETTING = re.compile(r"\[\[([a-z_]+)(?:=(\w+))?]]")


class NpsimError(Exception):
    """Bad input or a failed check. The message names the cause.

    A message writes a setting as [[name]] or [[name=value]], and each interface words that in its
    own way. `str` words it for Python.
    """

    def worded(self, word: Callable[[str, str | None], str]) -> str:
        return _SETTING.sub(lambda found: word(found[1], found[2]), super().__str__())

    def __str__(self) -> str:
        return self.worded(_as_keyword)


def _as_keyword(name: str, value: str | None) -> str:
    is_literal = value is None or value in ("True", "False") or value.isdigit()
    return f"{name}={value or '...'}" if is_literal else f'{name}="{value}"'


def as_option(name: str, value: str | None = None) -> str:
    """A setting as the command line has it."""
    flag = name.removesuffix("_model").replace("_", "-")
    if value == "False":
        return f"--no-{flag}"
    return f"--{flag}" if value in (None, "True") else f"--{flag} {value}"


class UsageError(NpsimError, ValueError):
    """An option or argument has a value that cannot be used."""


class UnknownId(NpsimError):
    """An index has no row with this id."""

    def __str__(self) -> str:
        return f"The index has no row with the id {self.args[0]!r}, so nothing was changed."

    def worded(self, word: Callable[[str, str | None], str]) -> str:
        return str(self)


class StorageError(NpsimError):
    """An index's file cannot be used. The fault is not in what was asked of it."""


class Diverged(NpsimError):
    """The loss or its gradient stopped being finite."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training. `model` is the best epoch so far."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model


def missing_extra(extra: str, purpose: str) -> NpsimError:
    return NpsimError(
        f'{purpose} needs the {extra} extra. In the checkout: pip install ".[{extra}]"'
    )
