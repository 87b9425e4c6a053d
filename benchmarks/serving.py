"""The server and the living index: python -m benchmarks.serving [JOB ...]"""

import contextlib
import http.client
import itertools
import json
import logging
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import npsim
from benchmarks import corpora
from benchmarks.harness import process, shown

SERVE = "-m", "npsim", "serve", "--port", "0"


@contextlib.contextmanager
def server(*arguments):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        ready = next(line for line in running.stderr if line.startswith("Ready"))
        running.port = int(ready.rpartition(":")[2])
        try:
            yield running
        finally:
            running.kill()


def minilm_server():
    """npsim's own routes and batching, with MiniLM in the place of its model."""
    from npsim.server.routes import application
    from npsim.server.running import run
    from npsim.server.service import Service
    from pretraining.teacher import minilm

    class MiniLM(Service):
        def embed(self, texts, settings=None):
            return [(vector, 0) for vector in minilm(texts, batch=4)]

    logging.basicConfig(level="INFO", format="%(message)s")
    run(application(MiniLM(npsim.load(), None, 1), False, False, None), "127.0.0.1", 0)


def _latencies(port, batches):
    """A bare socket, since a real client takes longer than the server."""
    seconds = []
    with socket.create_connection(("127.0.0.1", port)) as connection:
        answers = connection.makefile("rb")
        for batch in batches:
            body = json.dumps({"input": batch, "encoding_format": "base64"}).encode()
            head = "POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            start = time.perf_counter()
            connection.sendall(head.encode() + body)
            lines = list(iter(answers.readline, b"\r\n"))
            answer = answers.read(
                next(int(x[15:]) for x in lines if x.startswith(b"content-length"))
            )
            seconds.append(time.perf_counter() - start)
            assert answer.count(b'"index"') == len(batch)
    return seconds


def embeddings():
    """No text is sent twice. The servers take turns."""
    peer = "-m", "benchmarks.serving", "minilm_server"
    sources = {"glosses": corpora.glosses(), "Quora": corpora.texts_of(corpora.quora())}
    with server(*SERVE) as ours, server(*peer) as theirs:
        for (name, texts), size in itertools.product(sources.items(), (32, 1)):
            batches = np.array(texts[::-1] if size == 1 else texts, object)[: 500 * size]
            seconds = {"npsim": [], "MiniLM": []}
            for part in batches.reshape(5, -1, size).tolist():
                for who, running in zip(seconds, (ours, theirs), strict=True):
                    seconds[who] += _latencies(running.port, part)
                    time.sleep(0.2)
            ratio = np.median(seconds["MiniLM"]) / np.median(seconds["npsim"])
            times = (
                f"{who} {shown(np.median(each))}, 99% {shown(np.quantile(each, 0.99))}"
                for who, each in seconds.items()
            )
            print(f"| requests of {size}, {name} | {ratio:.1f}x | {'; '.join(times)} |", flush=True)


def _ask(connection, method, path, body=None):
    connection.request(
        method, path, body and json.dumps(body), {"Content-Type": "application/json"}
    )
    answer = connection.getresponse()
    content = json.load(answer)
    assert answer.status == 200, content
    return content


def _rows(texts):
    return [{"id": k, "text": text, "side": k % 2} for k, text in enumerate(texts)]


def load(clients=32, seconds=60):
    texts = corpora.glosses()
    rows = {row["id"]: row for row in _rows(texts[:20_000])}

    def client(number):
        """Each changes rows of its own, so that the last state of each row is known."""
        rng, connection = np.random.default_rng(number), http.client.HTTPConnection(*address)
        for count in itertools.count():
            if time.monotonic() > end:
                return count
            id, text = int(rng.integers(625)) * clients + number, texts[rng.integers(len(texts))]
            if rng.random() < 0.7:
                _ask(
                    connection,
                    "POST",
                    "/search",
                    {"query": text, "where": [{}, {"side": 1}][id % 2]},
                )
            elif rng.random() < 0.2 and rows.pop(id, None):
                _ask(connection, "DELETE", f"/rows/{id}")
            else:
                rows[id] = {"id": id, "text": text, "side": id % 2}
                _ask(connection, "POST", "/rows", {"rows": [rows[id]]})

    with tempfile.TemporaryDirectory() as folder:
        path = npsim.index(list(rows.values()), output=Path(folder, "i")).path
        with server(*SERVE, "--index", path, "--writable") as running:
            address, end = ("127.0.0.1", running.port), time.monotonic() + seconds
            with ThreadPoolExecutor(clients) as pool:
                counts, memory = pool.map(client, range(clients)), []
                for _ in range(6):
                    time.sleep(seconds / 6)
                    memory.append(
                        int(Path(f"/proc/{running.pid}/statm").read_text().split()[1]) >> 8
                    )
            afresh, connection = (
                npsim.index(list(rows.values())),
                http.client.HTTPConnection(*address),
            )
            for query in texts[-200:]:
                hits = _ask(connection, "POST", "/search", {"query": query, "exact": True})["hits"]
                expected = afresh.search(query, exact=True)
                assert [hit["row"]["text"] for hit in hits] == [hit.text for hit in expected]
            print(f"| {clients} clients | | {sum(counts):,} requests, no error; MB {memory} |")


def kills(times=50):
    texts, acknowledged, cut_short = iter(corpora.glosses()), {}, 0
    with tempfile.TemporaryDirectory() as folder:
        path = npsim.index(_rows([next(texts)]), "mean", output=Path(folder, "i")).path
        ids = itertools.count(1)
        for delay in np.random.default_rng(0).uniform(0.02, 0.15, times):
            with server(*SERVE, "--index", path, "--writable") as running:
                connection = http.client.HTTPConnection("127.0.0.1", running.port)
                threading.Timer(delay, running.kill).start()
                with contextlib.suppress(OSError, http.client.HTTPException):
                    while True:
                        rows = [{"id": next(ids), "text": next(texts)} for _ in range(10)]
                        _ask(connection, "POST", "/rows", {"rows": rows})
                        acknowledged |= {row["id"]: row["text"] for row in rows}
            cut_short += Path(f"{path}-journal").exists()
        index = npsim.index(path)
    assert acknowledged.items() <= dict(zip(index.ids, index.texts, strict=True)).items()
    assert len(index) % 10 == 1, "A request was stored in part."
    print(
        f"| {times} kills, {cut_short} in a commit | | all {len(acknowledged):,} rows are there |"
    )


def growth():
    texts, queries = corpora.many_texts(1_000_200), corpora.quora()[2].a[:100]
    for count in (10_000, 1_000_000):
        rows = [
            row | {"few": row["id"] % (count // 10), "some": row["id"] % 50}
            for row in _rows(texts[:count])
        ]
        with tempfile.TemporaryDirectory() as folder:
            index = npsim.index(rows, output=Path(folder, "i"))
            index.search("warm")
            adding, searching = [], []
            for k, text in enumerate(texts[-200:]):
                start = time.perf_counter()
                index.add({"id": count + k, "text": text})
                adding.append(time.perf_counter() - start)
                assert index.search(text, 1)[0].text == text
                searching.append(time.perf_counter() - start - adding[-1])
            Path(folder, "new.csv").write_text("id,text\nnew,one more row\n")
            command, _ = min(
                process(*"-m npsim index new.csv --update i".split(), cwd=folder) for _ in range(3)
            )
            filters = {"half": {"side": 1}, "a fiftieth": {"some": 3}, "ten": {"few": 3}}
            found = [
                [index.search(query, where=where) for query in queries]
                for where in filters.values()
            ]
            exact = [index.search(queries, where=where, exact=True) for where in filters.values()]
        shares = [
            np.mean([hit in best for hits, best in zip(*both, strict=True) for hit in hits])
            for both in zip(_ids(found), _ids(exact), strict=True)
        ]
        recalls = (f"{name} {share:.1%}" for name, share in zip(filters, shares, strict=True))
        print(
            f"| an index of {count:,} rows | | add {shown(np.mean(adding))}, by the command "
            f"{shown(command)}; the next search {shown(np.median(searching))}; recall if a filter "
            f"keeps {', '.join(recalls)} |",
            flush=True,
        )


def _ids(searches):
    return [[[hit.id for hit in hits] for hits in found] for found in searches]


if __name__ == "__main__":
    for job in sys.argv[1:] or ["embeddings", "load", "kills", "growth"]:
        globals()[job]()
