"""Where a run starts: from a pre-trained encoder if it asks for no other, or else from a table."""

import dataclasses
import logging
from typing import Any, NamedTuple

import safetensors.numpy

from npsim.errors import as_option
from npsim.model.builtin import weights_file
from npsim.model.model import Model, Trained
from npsim.nn.spec import SPEC_FIELDS
from npsim.text.vectors import Vectors
from npsim.training.config import WHEN_PRETRAINED, TrainConfig, override

ENCODER_SETTINGS = [name for name in SPEC_FIELDS if name not in ("head", "curve")]
TABLE_SETTINGS = ["unit_vectors", "principal_axes", "retrofit"]

log = logging.getLogger("npsim")


class Start(NamedTuple):
    config: TrainConfig  # It has the shape of the members.
    table: Vectors
    members: list[Trained]


def _shape_of(model: Model) -> dict[str, Any]:
    return {name: getattr(model.spec, name) for name in ENCODER_SETTINGS}


def changed_setting(start: Model, options: dict[str, Any]) -> str | None:
    """The first option that asks for another encoder or table than a pre-trained model has."""
    own = {name: getattr(TrainConfig, name) for name in TABLE_SETTINGS} | _shape_of(start)
    return next((name for name in own if options.get(name) not in (None, own[name])), None)


def can_start_from(start: Model, options: dict[str, Any]) -> bool:
    if not start.has_weights:
        return False
    if name := changed_setting(start, options):
        log.info(f"As {as_option(name)} differs, training starts from the plain table.")
    return not name


def fine_tuning(config: TrainConfig, preset: str, options: dict[str, Any]) -> TrainConfig:
    """The preset's settings for a pre-trained start, where no option says otherwise."""
    gentler = WHEN_PRETRAINED[preset]
    return override(config, {name: gentler[name] for name in gentler if options.get(name) is None})


def from_table(table: Vectors, config: TrainConfig) -> Start:
    members = [Trained.fresh(config, table, (config.seed, k)) for k in range(config.ensemble)]
    return Start(config, table, members)


def from_pretrained(start: Model, config: TrainConfig) -> Start:
    """Each member has the start's encoder, and the head that `config` names."""
    config = dataclasses.replace(config, **_shape_of(start))
    seeds = [(config.seed, k) for k in range(config.ensemble)]
    members = [start.members[0].with_head(config, start.vectors, seed) for seed in seeds]
    if config.head == "align" and start.origin == "base":
        weights = safetensors.numpy.load_file(weights_file("align"))
        # Every second member keeps its new head, as unlike members make a better ensemble.
        for member in members[::2]:
            member.network.load_values(weights)
    return Start(config, start.vectors, members)
