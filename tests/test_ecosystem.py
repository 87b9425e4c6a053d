"""ONNX, scikit-learn and Dask."""

import http.server
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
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


TICKETS = {"id": [7, 8], "text": ["Where is my parcel?", "where is my parcel"], "n": [1.5, None]}


@pytest.mark.parametrize(
    "kind", [lambda cells: pd.DataFrame(cells, index=[5, 3]), pl.DataFrame, pa.table, pl.LazyFrame]
)
def test_any_frame_goes_in_and_comes_out(kind, models):
    frame = kind(TICKETS)
    result = npsim.dedupe(frame).table.to_frame()
    assert type(result) is (pl.DataFrame if kind is pl.LazyFrame else type(frame))
    assert np.asarray(result["duplicate_of"])[1] == 7 and list(
        getattr(result, "index", [5, 3])
    ) == [5, 3]
    assert npsim.search_file(frame, frame, k=2).to_frame("polars")["match_id"].to_list() == [
        7,
        8,
        8,
        7,
    ]
    assert models["base"].encode(result["text"]).shape == (2, 256)


def test_large_ids_beside_blanks_stay_whole():
    tickets = pd.DataFrame(TICKETS | {"id": [2**60 + 1, 2**60 + 3]})
    assert npsim.dedupe(tickets).table.to_frame()["duplicate_of"].tolist() == [pd.NA, 2**60 + 1]


def test_lists_of_dicts(rows):
    tickets = [{"id": 7, "text": "a bus"}, {"id": 8, "text": "A bus!", "n": 1}]
    assert npsim.dedupe(tickets, kept_only=True).table.to_frame() == [tickets[0] | {"n": None}]
    pairs = [dict(zip(("text_a", "text_b", "label"), row, strict=True)) for row in rows[:50]]
    assert npsim.evaluate(None, pairs).pearson == npsim.evaluate(None, rows[:50]).pearson


def test_code_for_sentence_transformers(models):
    model, texts = models["paper"], ["a red bus", "a blue car"]
    vectors = model.encode(
        sentences=texts, batch_size=8, show_progress_bar=False, normalize_embeddings=True
    )
    np.testing.assert_allclose(
        model.similarity(model.encode(texts), vectors[0])[:, 0], vectors @ vectors[0], 1e-5
    )
    assert model.get_sentence_embedding_dimension() == vectors.shape[1]
    with pytest.raises(npsim.NpsimError, match="precision='int8'"):
        model.encode(texts, precision="int8")


def test_keybert_takes_a_model(models):
    keybert = pytest.importorskip("keybert")
    wrapped = models["base"].as_sentence_transformer()
    text = "My parcel was delivered to the wrong address on Monday"
    ((word, cosine),) = keybert.KeyBERT(wrapped).extract_keywords(text, top_n=1)
    vectors = models["base"].encode([text, word], convert_to_tensor=True)
    assert cosine == pytest.approx(
        models["base"].similarity(vectors, vectors)[0, 1].item(), abs=1e-3
    )


def test_only_an_address_on_the_hub_is_downloaded(models, here):
    models["char"].save("m")
    content, asked = Path("m").read_bytes(), []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(
                200 if self.path == "/owner/name/resolve/main/model.safetensors" else 404
            )
            for header in (
                ("X-Repo-Commit", "a" * 40),
                ("ETag", '"b"'),
                ("Content-Length", len(content)),
            ):
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"}
        settings["HF_HUB_ETAG_TIMEOUT"] = "10"
        env = os.environ | settings | {"HF_HOME": str(here), "HF_HUB_CACHE": str(here)}

        def score(model):
            command = [sys.executable, "-m", "npsim", "score", "a cat", "a dog", "-m", model]
            return subprocess.run(command, env=env, capture_output=True, text=True)

        assert "no such model file" in score("owner/name").stderr and not asked
        found = score("hf://owner/name")
        assert found.stdout == f"{models['char'].score('a cat', 'a dog'):.4f}\n", found.stderr
        assert "Downloading hf://owner/other failed" in score("hf://owner/other").stderr
        hub.shutdown()


def test_the_encoder_s_output_can_be_a_frame():
    tickets = pd.DataFrame(TICKETS, index=[5, 3])[["text"]]
    frame = TextEncoder().set_output(transform="pandas").fit_transform(tickets)
    assert list(frame.index) == [5, 3] and frame.columns[-1] == "textencoder255"
