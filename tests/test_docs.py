"""The docs cannot drift: their code is quoted from the source, or it is run here."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from npsim.cli import main
from npsim.nn import registry

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "exercises/README.md"]
BLOCK = re.compile(r"(?:<!-- from (\S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def stripped(code):
    return "\n".join(line.strip() for line in code.strip().splitlines())


@every_page
def test_examples_run_and_quotations_match(page, run, here, monkeypatch):
    """A `console` block's commands run in order, in a folder like the checkout."""
    shutil.copytree(ROOT / "examples/support", here, dirs_exist_ok=True)
    shutil.copy(ROOT / "npsim/data/sample.tsv", "pairs.tsv")
    names, registered = {}, [(table, dict(table)) for table in (registry.ENCODERS, registry.HEADS)]
    for source, language, code in BLOCK.findall(page.read_text("utf-8")):
        if source:
            assert stripped(code) in stripped((ROOT / source).read_text("utf-8"))
        elif language == "python":
            exec(code, names)
        elif language == "console":
            for command in re.findall(r"^\$ npsim (.*)", code, re.MULTILINE):
                run(*shlex.split(command))
    for table, before in registered:
        for name in table.keys() - before.keys():
            del table[name]


@every_page
def test_links_and_options_exist(page):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    known = {
        flag
        for command in main.commands.values()
        for option in command.params
        for flag in option.opts + option.secondary_opts
    }
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text)) <= known | {
        "--help",
        "--hypothesis-profile",
    }


def test_the_walk_through_numbers_its_equations_as_the_code_does():
    def numbers(paths):
        return set(
            re.findall(
                r"(?<![\w)\]])\((\d\d?'?)\)", "".join(path.read_text("utf-8") for path in paths)
            )
        )

    code = numbers([*ROOT.glob("npsim/nn/*.py"), ROOT / "npsim/inspection/finite.py"])
    assert len(code) > 20 and numbers([ROOT / "docs/backpropagation.md"]) == code


def test_the_architecture_page_names_every_folder():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    folders = [path.parent.name for path in ROOT.glob("npsim/*/__init__.py")]
    assert len(folders) > 10 and [name for name in folders if f"`{name}/`" not in page] == []


def test_the_tutorial_s_tickets_come_out_as_it_says(models):
    result = models["mean"].dedupe(ROOT / "examples/support/tickets.xlsx")
    assert result.groups.keys() == {0, 1, 3} and {3, 4, 6, 7, 10, 11} <= set(result.kept)
    assert {"numbers", "roles"} <= {pair.reason for pair in result.borderline}
