"""What a network is built from. A model's file stores this, and its weights."""

import dataclasses
import math
import numbers
from typing import Any

from npsim.errors import UsageError
from npsim.nn.registry import ENCODERS, HEADS


def setting(default: Any, help: str, **limits: Any) -> Any:
    """A field that is also an option. Its limits are `choices`, `least`, `above` and `below`."""
    return dataclasses.field(default=default, metadata={"help": help, **limits})


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """The defaults are those of the `default` preset."""

    encoder: str = setting("residual", "How tokens become a sentence vector.", choices=ENCODERS)
    head: str = setting("manhattan", "How two texts are compared.", choices=HEADS)
    curve: str = setting(
        "power",
        "From Manhattan distance d to similarity: exp(-d), or a learned 1 - a d^p.",
        choices=("exp", "power"),
    )
    hidden: int = setting(32, "Hidden units, per direction.", least=1, below=4097)
    layers: int = setting(1, "Layers in the encoder.", least=1, below=33)
    bidirectional: bool = setting(True, "Read each text from both ends.")
    skip_connections: bool = setting(False, "Add each upper layer's input to its output.")
    output_gate: bool = setting(True, "Give the LSTM its output gate.")
    pooling: str = setting(
        "last", "Which states of rnn, irnn or lstm make the sentence.", choices=("last", "mean")
    )
    forget_bias: float = setting(3.0, "The forget gate's initial bias.")
    init_scale: float = setting(0.02, "Standard deviation of a cell's initial weights.", above=0)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if problem := _problem(field, value):
                raise UsageError(f"{field.name} must be {problem}, not {value!r}.")
            kind: type = type(field.default)
            object.__setattr__(self, field.name, kind(value))  # JSON cannot hold a NumPy number.

    def spec(self) -> ModelSpec:
        """These fields alone, without those that a subclass adds."""
        return ModelSpec(**{name: getattr(self, name) for name in SPEC_FIELDS})


SPEC_FIELDS = [field.name for field in dataclasses.fields(ModelSpec)]

# For each type of default, this has the values that may stand for it, and how to ask for one.
_ACCEPTED: dict[type, tuple[type, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a finite number"),
    bool: (bool, "true or false"),
    str: (str, "a name"),
}


def _problem(field: dataclasses.Field[Any], value: Any) -> str:
    """What a setting's value should have been, if it is not allowed."""
    accepted, description = _ACCEPTED[type(field.default)]
    limits = field.metadata
    is_finite = not isinstance(value, numbers.Real) or math.isfinite(value)
    if not (isinstance(value, accepted) and is_finite):
        return description
    if "choices" in limits and value not in limits["choices"]:
        return "one of " + ", ".join(limits["choices"])
    if "least" in limits and value < limits["least"]:
        return f"at least {limits['least']}"
    if "above" in limits and value <= limits["above"]:
        return f"above {limits['above']}"
    if "below" in limits and value >= limits["below"]:
        return f"below {limits['below']}"
    return ""
