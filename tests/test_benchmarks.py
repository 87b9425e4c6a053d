"""The named benchmarks: their downloads, their splits and the organisers' own figures."""

import functools
import hashlib
import http.server
import threading
from pathlib import Path

import pytest

import npsim
from npsim.data import downloads
from npsim.data.benchmarks import load_pairs
from npsim.data.splits import without
from npsim.study.organisers import organisers_figures
from npsim.study.published import ORGANISERS
from npsim.tables.layout import Layout
from npsim.tables.pairs import read_pairs
from npsim.training.inputs import training_pairs

CONTENT = b'g\tf\t2012\t1\t4.5\t"Stop he said\tHalt\ng\tf\t2012\t2\t1.0\ta cat\ta dog\tnote\tnote\n'


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "file").write_bytes(CONTENT)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        entry = hashlib.sha256(CONTENT).hexdigest(), f"http://127.0.0.1:{serving.server_port}/file"
        monkeypatch.setattr(downloads, "pinned", lambda: {"stsb/sts-dev.csv": entry})
        monkeypatch.delenv("NPSIM_DATA", raising=False)
        monkeypatch.setenv("NPSIM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "file"
        serving.shutdown()


def test_a_benchmark_is_downloaded_once(server):
    assert load_pairs("stsb:dev", "test").a == ['"Stop he said', "a cat"]
    server.unlink()
    assert load_pairs("stsb", "dev").values.tolist() == [4.5, 1]


def test_a_changed_or_missing_download_is_refused(server):
    server.write_bytes(CONTENT + b"tampered")
    with pytest.raises(npsim.NpsimError, match="hash"):
        load_pairs("stsb", "dev")
    assert not list(server.parent.glob("cache/stsb/*"))
    server.unlink()
    with pytest.raises(npsim.NpsimError, match="NPSIM_DATA"):
        load_pairs("stsb", "dev")


def test_the_pinned_hashes_are_the_files(benchmarks):
    for name, (digest, _) in downloads.pinned().items():
        assert hashlib.sha256(Path(benchmarks, name).read_bytes()).hexdigest() == digest, name


@pytest.mark.parametrize(
    ("name", "sizes"),
    {
        "sick": (4500, 500, 4927),
        "stsb": (5749, 1500, 1379),
        "sts16": (10592, 3000, 1186),
        "msrp": (3668, 408, 1725),
    }.items(),
)
def test_no_row_is_lost_and_no_test_pair_is_trained_on(benchmarks, name, sizes):
    assert tuple(len(load_pairs(name, split)) for split in ("train", "dev", "test")) == sizes
    train, dev, _ = training_pairs(name, None, Layout(), None)
    test = load_pairs(name, "test")
    assert not {frozenset(pair) for pair in zip(train.a, train.b, strict=True)} & {
        frozenset(pair) for pair in zip(test.a + dev.a, test.b + dev.b, strict=True)
    }


def test_overlaps_are_found_across_benchmarks(benchmarks):
    test = load_pairs("sts16", "test")
    assert len(test) - len(without(test, load_pairs("stsb", "train"))) == 197


def test_real_files_need_no_options(benchmarks):
    sizes = {
        "quora/mini_quora_duplicate_questions.tsv": 9998,
        "stsb-multi-mt/stsb-zh-dev.csv": 1500,
        "stsb-multi-mt/stsb-de-test.csv": 1379,
        "msrp/msr_paraphrase_test.txt": 1725,
        "sick/SICK_trial.txt": 500,
    }
    assert {name: len(read_pairs(Path(benchmarks, name), Layout())) for name in sizes} == sizes


def test_the_organisers_figures(benchmarks):
    assert organisers_figures() == pytest.approx(ORGANISERS, abs=5e-5)


def test_the_presets_learn_sick(benchmarks):
    glove = Path(benchmarks, "vectors/glove.840B.300d.sick.txt")
    assert (
        npsim.evaluate(npsim.train("sick", preset="paper", vectors=glove), "sick:dev").pearson > 0.8
    )
    assert npsim.evaluate(npsim.train("sick"), "sick:dev").pearson > 0.85
