"""The command line. Each command is a thin caller of the Python function of the same name."""

import contextlib
import logging
import signal
import sys
import threading
from typing import Any

import click

import npsim
from npsim.cli import learning, matching, sorting, training, using
from npsim.cli.display import printable
from npsim.errors import NpsimError, UsageError, as_option

JOBS = {
    "Compare and search": (using.score, using.explain, using.search, using.index),
    "Find duplicates and match records": (using.dedupe, matching.match, matching.label),
    "Sort texts": (sorting.classify, sorting.cluster),
    "Make and measure a model": (
        training.train,
        training.distill,
        training.evaluate,
        training.tune,
    ),
    "Use a model elsewhere": (using.serve, using.embed, using.export),
    "Learn backpropagation": (learning.gradcheck, learning.trace, learning.reproduce),
}


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: while a progress bar shows, it stands in for standard error.
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


class _Termination:
    """SIGTERM acts as Ctrl-C does, so that the best epoch is saved and no half file is left."""

    status = 130

    def __enter__(self) -> _Termination:
        self.is_main = threading.current_thread() is threading.main_thread()
        if self.is_main:
            self.handler = signal.signal(signal.SIGTERM, self._stop)
        return self

    def __exit__(self, *error: object) -> None:
        if self.is_main:
            signal.signal(signal.SIGTERM, self.handler)

    def _stop(self, number: int, frame: Any) -> None:
        self.status = 128 + number
        raise KeyboardInterrupt


class _Commands(click.Group):
    def main(self, *arguments: Any, **keywords: Any) -> Any:
        # On Windows, click would otherwise expand `~`, `%TEMP%` and `?` inside a user's texts.
        return super().main(*arguments, **{"windows_expand_args": False, **keywords})

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{each.name:9}", each.get_short_help_str(90)) for each in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        log, notes = logging.getLogger("npsim"), _Notes()
        level, termination = log.level, _Termination()
        if hasattr(sys.stdout, "reconfigure"):  # results are UTF-8 whatever the locale
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        log.addHandler(notes)
        log.setLevel(logging.INFO)
        try:
            with termination:
                result = super().invoke(ctx)
                sys.stdout.flush()
                return result
        except BrokenPipeError:
            raise  # The reader has all that it wants, and click ends quietly.
        except OSError as error:
            with contextlib.suppress(OSError):  # Python would try to flush it again as it ends.
                sys.stdout.close()
            raise click.ClickException(printable(str(error))) from error
        except UsageError as error:
            raise click.UsageError(printable(error.worded(as_option))) from error
        except NpsimError as error:
            raise click.ClickException(printable(error.worded(as_option))) from error
        except MemoryError as error:
            raise click.ClickException("There is not enough memory for this job.") from error
        except KeyboardInterrupt:
            log.info("Interrupted.")
            ctx.exit(termination.status)
        finally:
            log.removeHandler(notes)
            log.setLevel(level)


@click.group(
    cls=_Commands,
    commands=[command for commands in JOBS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(npsim.__version__, prog_name="npsim")
def main() -> None:
    """Search, match, sort and de-duplicate texts, with models that train on a CPU in seconds.

    Without -m, a command uses `base`, a pre-trained model that needs no labels. To see training,
    run `npsim train`, which uses a bundled sample.
    """
