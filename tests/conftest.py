import csv
import os

import pytest
from click.testing import CliRunner

import npsim
from npsim.cli import main
from npsim.training.inputs import SAMPLE

KINDS = {
    "mean": None,
    "base": None,
    "default": {},
    "paper": {"preset": "paper", "epochs": 2},
    "best": {"preset": "best", "ensemble": 2, "epochs": 2, "encoder": "residual"},
    "char": {"preset": "paper", "vectors": "char", "epochs": 1, "hidden": 8},
}


@pytest.fixture(scope="session")
def rows():
    with open(SAMPLE, encoding="utf-8") as file:
        table = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return [(a, b, int(label)) for a, b, label in table[1:]]


@pytest.fixture(scope="session")
def texts(rows):
    return list(dict.fromkeys(text for row in rows for text in row[:2]))


@pytest.fixture(scope="session")
def models(rows):
    return {
        name: npsim.load(name) if how is None else npsim.train(rows, **how)
        for name, how in KINDS.items()
    }


@pytest.fixture(scope="session", params=KINDS)
def model(request, models):
    return models[request.param]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(here):
    """Run a command in an empty folder, and insist on its exit status and on no traceback."""

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(
            main, list(map(str, arguments)), input=stdin, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def write(here):
    def write(name, content):
        if isinstance(content, list):
            with open(name, "w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(content)
        else:
            (here / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def benchmarks():
    if not os.environ.get("NPSIM_DATA"):
        pytest.skip("NPSIM_DATA does not name the benchmarks' folder")
    return os.environ["NPSIM_DATA"]
