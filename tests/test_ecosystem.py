"""ONNX, scikit-learn and Dask."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tokenizers import Tokenizer

import npsim
from npsim.jobs import streams
from npsim.sklearn import SimilarityClassifier, SimilarityRegressor, TextEncoder
from npsim.training.teachers import read_by_teacher

AWKWARD = ["", "  It ISN’T 3.5, (e-mail) <s> ΟΔΟΣ", "猫。\tＡ▁b\u200b", "Refund, cannot. John's"]
AWKWARD += ["వర్షం వల్ల రైలు", "10⁶ Straße İzmir −5", "Где посылка 🙂"]


def exported_vectors(model, texts):
    graph, tokenizer = npsim.export(model, "m.onnx")
    encoded = Tokenizer.from_file(str(tokenizer)).encode_batch(texts)
    inputs = {
        "input_ids": [e.ids for e in encoded],
        "attention_mask": [e.attention_mask for e in encoded],
    }
    session = onnxruntime.InferenceSession(graph)
    return session.run(None, {name: np.array(rows, np.int64) for name, rows in inputs.items()})[0]


def test_onnx_runtime_gives_the_same_vectors(model, texts, here):
    for batch in (texts[:200] + AWKWARD, [""]):
        np.testing.assert_allclose(exported_vectors(model, batch), model.encode(batch), atol=1e-4)


def test_onnx_with_word_vectors(rows, texts, write):
    words, rng = (
        {word for text in texts[::2] for word in text.lower().split()} | {"John", "'s"},
        np.random.default_rng(0),
    )
    write(
        "v.txt",
        "".join(f"{word} {' '.join(map(str, rng.normal(size=6)))}\n" for word in sorted(words)),
    )
    model = npsim.train(rows, preset="paper", vectors="v.txt", epochs=1)
    np.testing.assert_allclose(
        exported_vectors(model, texts + AWKWARD), model.encode(texts + AWKWARD), atol=1e-4
    )


def test_grid_search_in_a_pipeline(rows):
    frame = pd.DataFrame(rows, columns=["a", "b", "label"])
    pipeline = make_pipeline(
        FunctionTransformer(lambda X: X[["a", "b"]]),
        SimilarityRegressor(encoder="residual", epochs=2, vector_lr=0),
    )
    search = GridSearchCV(pipeline, {"similarityregressor__lr": [1e-7, 0.01]}, cv=2).fit(
        frame, frame.label
    )
    assert (
        search.best_params_ == {"similarityregressor__lr": 0.01} and search.predict(frame).max() > 3
    )


def test_the_classifier_and_the_encoder(rows):
    X, y = [row[:2] for row in rows], ["yes" if row[2] >= 4 else "no" for row in rows]
    assert SimilarityClassifier().fit(X, y).score(X, y) > 0.75
    pipeline = make_pipeline(TextEncoder(), LogisticRegression()).fit(
        ["a cat", "a dog", "a bus", "a car"], [0, 0, 1, 1]
    )
    assert pipeline.predict(["kitten", "truck"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "names", [("duplicate", "unique"), ("match", "mismatch"), ("same", "other")]
)
def test_the_classifier_knows_which_class_means_alike(names, rows):
    X, y = [row[:2] for row in rows], [names[row[2] < 4] for row in rows]
    classifier = SimilarityClassifier(epochs=2).fit(X, y)
    assert classifier.predict([["a red bus"] * 2]).tolist() == [names[0]]
    likeliest = classifier.classes_[classifier.predict_proba(X).argmax(axis=1)]
    assert (classifier.predict(X) == likeliest).all()


@pytest.fixture
def cluster(here):
    """A real scheduler and two workers, all on loopback."""
    from distributed import Client

    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0",
    )
    commands = [
        f"scheduler --port {port} {local}",
        *[f"worker {address} --nthreads 1 --no-nanny {local}"] * 2,
    ]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command.split()], stderr=subprocess.DEVNULL
        )
        for command in commands
    ]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_local_results_and_survives_a_killed_worker(
    cluster, models, rows, texts, run, write, monkeypatch
):
    address, worker = cluster
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")  # The workers cannot see this folder's files by their names.
    tune = ("tune", write("p.csv", rows), "--trials", 3, "--epochs", 1, "--json")
    Path("lexicon.txt").write_text("order purchase\n")
    tune += ("--retrofit", "lexicon.txt")
    assert (
        json.loads(run(*tune, "--scheduler", address).stdout)["trials"]
        == json.loads(run(*tune).stdout)["trials"]
    )

    vectors = npsim.load().encode  # Any function will do as a teacher.
    np.testing.assert_array_equal(
        *(read_by_teacher(texts, vectors, None, to) for to in (None, address))
    )

    def kill_midway(results, label):
        for count, result in enumerate(results):
            if count == 5:
                worker.kill()
            yield result

    monkeypatch.setattr(streams, "CHUNK", 50)
    npsim.embed(texts, models["default"], output="local.npy")
    monkeypatch.setattr(streams, "progress", kill_midway)
    npsim.embed(texts, models["default"], output="remote.npy", scheduler=address)
    assert worker.wait(10) != 0
    np.testing.assert_array_equal(np.load("remote.npy"), np.load("local.npy"))
