"""A real server on loopback, called by the real clients."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import cohere
import httpx
import numpy as np
import openai
import pytest

import npsim
from npsim.runtime.threads import Threads
from npsim.server import forms
from npsim.server.batching import Batcher

ROOT = Path(__file__).parent.parent
SUPPORT = ROOT / "examples/support"
TEXTS = ["Where is my parcel?", "", "How do I cancel? 猫"]


@contextlib.contextmanager
def serving(*options, **environment):
    command = [sys.executable, "-m", "npsim", "serve", *map(str, options), "--port", "0"]
    env = os.environ | {"NPSIM_API_KEY": ""} | environment
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as server:
        try:
            ready = next(line for line in server.stderr if line.startswith("Ready"))
            with httpx.Client(base_url=ready.split()[-1], trust_env=False, timeout=60) as client:
                client.server, client.url = server, ready.split()[-1]
                yield client
        finally:
            server.kill()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    model = npsim.train(SUPPORT / "sorted.csv", epochs=2, output=folder / "m")
    npsim.index(SUPPORT / "faq.csv", model, output=folder / "i")
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with serving("-m", folder / "m", "--index", folder / "i", "--writable") as client:
        yield client


def test_openai_s_client(client, folder):
    embeddings = openai.OpenAI(base_url=f"{client.url}/v1", api_key="none").embeddings
    expected = npsim.load(folder / "m").encode(TEXTS)
    for form in ({}, {"encoding_format": "float"}):  # Left to itself, it asks for base64.
        answer = embeddings.create(model="any", input=TEXTS, **form)
        np.testing.assert_allclose([each.embedding for each in answer.data], expected, atol=1e-6)
    assert embeddings.create(model="any", input="a cat").usage.total_tokens == 2
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        embeddings.create(model="any", input=[[1, 2]])


def test_cohere_s_clients(client, folder):
    scores = npsim.load(folder / "m").score("stop my plan", TEXTS)
    asked = {"model": "any", "query": "stop my plan", "top_n": 2}
    first, second = (kind("none", base_url=client.url) for kind in (cohere.Client, cohere.ClientV2))
    documents = [{"title": text, "id": "x"} for text in TEXTS]
    whole = first.rerank(documents=documents, rank_fields=["title"], return_documents=True, **asked)
    for answer in (whole, second.rerank(documents=TEXTS, **asked)):
        assert [each.index for each in answer.results] == np.argsort(-scores)[:2].tolist()
        assert answer.results[0].relevance_score == pytest.approx(scores[2], abs=1e-5)
    assert whole.results[0].document.title == TEXTS[2]
    with pytest.raises(cohere.BadRequestError, match="documents"):
        second.rerank(documents=[], **asked)


def test_npsim_s_own_routes(client, folder):
    model = npsim.load(folder / "m")
    scores = client.post("/score", json={"a": "my parcel", "b": TEXTS}).json()["scores"]
    np.testing.assert_allclose(scores, model.score("my parcel", TEXTS), atol=1e-5)
    found = client.post("/classify", json={"texts": TEXTS}).json()["results"]
    assert [each["category"] for each in found] == model.classify(TEXTS)

    row = {"id": "a/b c", "question": "Is there a shop in Lisbon?", "answer": "No."}
    assert client.post("/rows", json={"rows": [row]}).json() == {"ids": ["a/b c"]}
    asked = {"query": "shop", "where": {"answer": "No."}}
    (hit,) = client.post("/search", json=asked).json()["hits"]
    assert hit["id"] == row["id"] and row.items() <= hit["row"].items()
    assert [client.delete("/rows/a/b c").status_code for _ in range(2)] == [200, 404]
    assert client.post("/search", json=asked).json() == {"hits": []}


@pytest.mark.parametrize(
    "status, path, request_",
    [
        (403, "/search", {"json": {"query": "x"}, "headers": {"Host": "other.example"}}),
        (403, "/search", {"json": {"query": "x"}, "headers": {"Origin": "http://other.example"}}),
        (415, "/rows", {"content": "{}", "headers": {"Content-Type": "text/plain"}}),
        (415, "/rows", {"content": "{}"}),
        (413, "/score", {"json": "x" * forms.MOST_BYTES}),
        (400, "/v1/embeddings", {"json": {"input": ["x"] * (forms.MOST_TEXTS + 1)}}),
        (400, "/v1/embeddings", {"json": {"input": "x", "dimensions": 3}}),
        (400, "/search", {"json": {"query": "x", "k": forms.MOST_HITS + 1}}),
        (400, "/search", {"json": {"query": "x", "filter": {"id": 1}}}),
        (400, "/rows", {"json": {"rows": "faq.csv"}}),
        (404, "/docs", {"json": {}}),
    ],
)
def test_refusals(client, status, path, request_):
    answer = client.post(path, **request_)
    assert answer.status_code == status and forms.Problem(**answer.json())


def test_a_body_in_chunks_is_limited_too(client):
    chunks = (b" " * 2**20 for _ in range(9))
    answer = client.post("/score", content=chunks, headers={"Content-Type": "application/json"})
    assert answer.status_code == 413


def test_schemathesis_finds_no_server_error(folder, here):
    shutil.copy(folder / "i", "i")
    with serving("-m", folder / "m", "--index", "i", "--writable") as client:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{client.url}/openapi.json",
        ]
        checks = (
            "--checks",
            "not_a_server_error,response_schema_conformance",
            "--max-examples",
            "15",
        )
        done = subprocess.run([*command, *checks], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_key_a_read_only_index_and_a_clean_stop(folder, run, monkeypatch):
    monkeypatch.delenv("NPSIM_API_KEY", raising=False)
    assert "NPSIM_API_KEY" in run("serve", "--host", "0.0.0.0", status=2).stderr
    with serving("-m", folder / "m", "--index", folder / "i", NPSIM_API_KEY="sesame") as client:
        assert client.get("/health").status_code == 200
        assert client.post("/search", json={"query": "private"}).status_code == 401
        client.headers["Authorization"] = "Bearer sesame"
        assert client.post("/search", json={"query": "private"}).status_code == 200
        assert client.delete("/rows/private").status_code == 403

        body = json.dumps({"a": "private", "b": "private"}).encode()
        head = "POST /score HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sesame\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as begun:
            begun.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b"100 Continue" in begun.recv(100)
            client.server.send_signal(signal.SIGTERM)
            with pytest.raises(httpx.TransportError):
                while True:
                    client.get("/health")
            begun.sendall(body)
            assert begun.makefile("rb").read().endswith(b'{"scores": [1.0]}')
        assert client.server.wait() == 0 and "private" not in client.server.stderr.read()


def test_acknowledged_rows_survive_a_kill(here):
    npsim.index(["first"], "mean", output="i")
    acknowledged = []
    with serving("--index", "i", "--writable") as client, pytest.raises(httpx.TransportError):
        for k in itertools.count():
            if k == 5:
                threading.Timer(0.05, client.server.kill).start()
            rows = [{"text": f"half {half} of {k}"} for half in (1, 2)]
            acknowledged += client.post("/rows", json={"rows": rows}).json()["ids"]
    ids = npsim.index("i").ids
    assert set(acknowledged) <= set(ids) and len(ids) % 2 == 1


def test_waiting_requests_share_a_batch_but_not_a_fault():
    batches = []

    def work(items, settings):
        batches.append(items)
        return [1 / item for item in items]

    async def ask():
        batcher = Batcher(work, 0, Threads(1))
        asked = (batcher(items, 1) for items in ([1, 2], [0], [4]))
        return await asyncio.gather(*asked, return_exceptions=True)

    first, failed, last = asyncio.run(ask())
    assert (batches[0], first, last) == ([1, 2, 0, 4], [1, 0.5], [0.25])
    assert isinstance(failed, ZeroDivisionError)


def test_the_tutorial_s_server(here):
    ending = (ROOT / "docs/tutorial.md").read_text("utf-8").partition("Serve it\n")[2]
    (_, start), (_, calls), (_, code) = re.findall(r"```(sh|py)\n(.*?)```", ending, re.DOTALL)
    npsim.index(SUPPORT / "faq.csv", output="faq.index")
    with serving(*shlex.split(start)[2:]) as client:
        calls, code = (each.replace("http://127.0.0.1:8000", client.url) for each in (calls, code))
        exec(code, {})
        if shutil.which("curl"):
            shown = subprocess.run(calls, shell=True, capture_output=True, text=True).stdout
            assert '"answer": "Only online."' in shown
