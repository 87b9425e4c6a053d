"""Rebuild a built-in model: NPSIM_DATA=FOLDER python -m pretraining base|align|multilingual

It needs the `bench` extra, and writes into the package unless `-o` names another file.
"""

import logging
from pathlib import Path

import click

from npsim.cli import options
from npsim.model.builtin import weights_file
from npsim.runtime.threads import thread_count
from npsim.training.config import DISTILL_SETTINGS, override
from pretraining.recipes import RECIPES, Job


@click.command()
@click.argument("name", type=click.Choice(list(RECIPES)))
@click.option(
    "--cache", type=Path, default=Path("teacher"), help="A folder for the teacher's vectors."
)
@options.output("Default: the file in the package.")
@options.together(options.threads, *map(options.setting, DISTILL_SETTINGS))
def main(name: str, cache: Path, output: str | None, threads: int | None, **settings: object):
    logging.basicConfig(level="WARNING", format="%(message)s")
    logging.getLogger("npsim").setLevel("INFO")
    build, config = RECIPES[name]
    path = Path(output or weights_file(name))
    build(Job(override(config, settings), path, cache, thread_count(threads)))


if __name__ == "__main__":
    main()
