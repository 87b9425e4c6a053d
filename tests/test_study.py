import json
from pathlib import Path

import numpy as np
import pytest

import npsim
from npsim.study import cells
from npsim.study.composition import FUNCTIONS, Phrases, composition_table, load_ratings
from npsim.tables.layout import Layout
from npsim.tables.pairs import read_pairs
from npsim.text.vectors import default_vectors


def test_a_report_on_one_s_own_data_goes_on_from_finished_cells(rows, run, write):
    write("own.csv", [(f"<script> {a}", b, label) for a, b, label in rows[:300]])
    command = (
        "reproduce",
        "own.csv",
        "--vectors",
        write("tiny.txt", "my 1 2\norder 2 1\n"),
        "--seeds",
        2,
        "--threads",
        1,
    )
    assert "16 runs to do" in run(*command).stderr
    figures, page = (
        json.loads(Path("report.json").read_text()),
        Path("report.html").read_text().replace("\xa0", " "),
    )
    cells = {(cell["model"], cell["vectors"]): cell for cell in figures["cells"]}
    assert "lack" in cells["LSTM", "tiny.txt"]["not_run"] and "GloVe (not given)" in page
    lstm = cells["LSTM", "default"]
    assert (
        lstm["published"] is None
        and f"{np.mean(lstm['runs']):.3f} ± {np.std(lstm['runs'], ddof=1):.3f}" in page
    )
    assert "&lt;script&gt;" in page and "<script>" not in page

    next(Path("report.cells").iterdir()).unlink()
    assert (
        "1 runs to do" in run(*command).stderr
        and json.loads(Path("report.json").read_text()) == figures
    )


def test_the_further_experiments_run_on_request(rows, run, write):
    run(
        "reproduce",
        write("own.csv", rows[:60]),
        "--experiment",
        "encoders",
        "--experiment",
        "depth",
        "--seeds",
        1,
    )
    cells = json.loads(Path("report.json").read_text())["cells"]
    assert len(cells) == 9 + 8 and all(-1 <= cell["pearson"] <= 1 for cell in cells)


def test_composition_follows_its_definitions():
    u, v = np.array([[1.0, 2, 3]]), np.array([[4.0, 5, 7]])
    phrases = Phrases(u, v, v, u)
    by_hand = [sum(u[0, j] * v[0, i - j] for j in range(3)) for i in range(3)]
    assert FUNCTIONS["circular convolution"][0](phrases, None)[0] == pytest.approx(by_hand)
    assert FUNCTIONS["dilation"][0](phrases, (3, False))[0] == pytest.approx(
        [14 * 4 + 70, 14 * 5 + 140, 14 * 7 + 210]
    )


def test_the_phrase_ratings(benchmarks):
    ratings = load_ratings()
    assert [(len(pairs), {len(each) for each in pairs.values()}) for pairs in ratings.values()] == [
        (108, {18})
    ] * 3
    assert min(composition_table(default_vectors(), ratings)["additive"].values()) > 0.3


def test_a_finished_cell_is_not_reused_after_the_code_has_changed(rows, here, monkeypatch):
    pairs = read_pairs(rows, Layout())
    cell = cells.Cell(
        "study", "sum", npsim.load("mean").vectors, cells.Data("d", *[pairs] * 3), [], {}, 0
    )
    monkeypatch.setattr(cells, "SOURCE", here)
    keys = []
    for source in ("rate = 1", "rate = 1", "rate = 2"):
        (here / "kernel.py").write_text(source)
        cells._code_digest.cache_clear()
        keys.append(cell.key())
    cells._code_digest.cache_clear()
    assert keys[0] == keys[1] != keys[2]
