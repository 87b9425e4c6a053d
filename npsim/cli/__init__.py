"""The command line. Each command is a thin caller of the Python function of the same name."""

import logging
import sys
from typing import Any

import click

import npsim
from npsim.cli import learning, training, using
from npsim.cli.display import printable
from npsim.errors import NpsimError, UsageError


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: while a progress bar shows, it stands in for standard error.
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        log, notes = logging.getLogger("npsim"), _Notes()
        level = log.level
        if hasattr(sys.stdout, "reconfigure"):  # results are UTF-8 whatever the locale
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        log.addHandler(notes)
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(printable(str(error))) from error
        except NpsimError as error:
            raise click.ClickException(printable(str(error))) from error
        except MemoryError as error:
            raise click.ClickException("There is not enough memory for this job.") from error
        except KeyboardInterrupt:
            log.info("Interrupted.")
            ctx.exit(130)
        finally:
            log.removeHandler(notes)
            log.setLevel(level)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(npsim.__version__, prog_name="npsim")
def main() -> None:
    """Train sentence-similarity models on a CPU in seconds, then score, search and de-duplicate.

    Start with `npsim train`, which uses a bundled sample. Without -m, a command uses the untrained
    default model.
    """


for _command in (
    training.train,
    training.evaluate,
    using.score,
    using.explain,
    using.embed,
    using.index,
    using.search,
    using.dedupe,
    training.tune,
    using.export,
    learning.gradcheck,
    learning.trace,
    learning.reproduce,
):
    main.add_command(_command)
