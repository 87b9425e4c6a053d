"""Keep the best epoch safe, so that neither Ctrl-C nor a crash costs a whole run."""

import dataclasses
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from npsim.errors import Interrupted
from npsim.model.file import save_model
from npsim.model.model import Model
from npsim.runtime.files import PathLike, free_name

CHECKPOINT_SECONDS = 20.0

log = logging.getLogger("npsim")


class Checkpoints:
    """As a context, it turns Ctrl-C into `Interrupted`, and cleans up after a whole run."""

    def __init__(self, output: PathLike | None) -> None:
        self.output = Path(output) if output else None
        self.partial: Path | None = None
        self.saved_at = time.monotonic()
        self.make_best: Callable[[], Model] | None = None

    def offer(self, make_best: Callable[[], Model]) -> None:
        """Making a model takes time, so that is put off until one must be saved."""
        self.make_best = make_best
        if self.output and time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
            self._save_beside(self.output, make_best())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            self.discard_partial()
        elif isinstance(error, KeyboardInterrupt) and self.make_best:
            model = self.make_best()
            if self.output and self.output.exists():  # Half a run must not replace a whole model.
                self._save_beside(self.output, model)
            elif self.output:
                save_model(model, self.output)
                self.discard_partial()
                log.info(f"Saved the best epoch so far to {self.output}.")
            raise Interrupted(model) from None

    def _save_beside(self, output: Path, model: Model) -> None:
        self.partial = self.partial or free_name(output.with_stem(f"{output.stem}.partial"))
        save_model(model, self.partial)
        self.saved_at = time.monotonic()
        log.info(f"Saved the best epoch so far to {self.partial}; train --from goes on from it.")

    def discard_partial(self) -> None:
        if self.partial:
            self.partial.unlink(missing_ok=True)


def saved(model: Model, output: PathLike | None, overwrite: bool) -> Model:
    """Save a run's last model if there is an `output`, and note in it where it went."""
    if not output:
        return model
    path = Path(output) if overwrite else free_name(output)
    save_model(model, path)
    return dataclasses.replace(model, saved_to=path)
