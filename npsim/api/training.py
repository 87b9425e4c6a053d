"""`npsim.train`, `distill` and `tune`: training's own functions, but giving the public `Model`."""

import functools
from collections.abc import Callable

from npsim.api.model import Model
from npsim.errors import Interrupted
from npsim.training import distill as distilling
from npsim.training import train as training
from npsim.training import tune as tuning


def _fronted[**Arguments, Result, Public](
    function: Callable[Arguments, Result], convert: Callable[[Result], Public]
) -> Callable[Arguments, Public]:
    @functools.wraps(function)
    def call(*positional: Arguments.args, **named: Arguments.kwargs) -> Public:
        try:
            return convert(function(*positional, **named))
        except Interrupted as stopped:
            stopped.model = Model.of(stopped.model)
            raise

    call.__module__ = __name__  # pickle must find this function, and not the one that it wraps.
    return call


def _with_public_model(tuned: tuning.Tuned) -> tuning.Tuned:
    return tuned._replace(model=Model.of(tuned.model))


train = _fronted(training.train, Model.of)
distill = _fronted(distilling.distill, Model.of)
tune = _fronted(tuning.tune, _with_public_model)
