"""`encode` from raw text, and the latency of one `score`. Every run starts as after loading."""

import functools
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from model2vec import StaticModel
from tokenizers import Tokenizer

import npsim
from benchmarks import corpora
from benchmarks.harness import race, report
from benchmarks.torch_peer import TorchNetwork
from npsim.model.builtin import untrained
from npsim.runtime.threads import cores
from npsim.text.vectors import load_vectors
from pretraining.teacher import MINILM, minilm


def inputs():
    return {
        "150,000 glosses": corpora.glosses()[:150_000],
        "1,000 glosses": corpora.glosses()[:1000],
        "5,000 long texts": corpora.long_texts()[:5000],
        "German": corpora.texts_of(corpora.translated("de")),
        "Chinese": corpora.texts_of(corpora.translated("zh")),
        "Quora (not tuned on)": corpora.texts_of(corpora.quora()),
    }


def ours(model, texts):
    def emptied():
        model.vectors.tokenizer.clear_cache()
        model.encode("warm")  # This loads the common words. A peer's loading is not timed either.
        return model

    model.encode(texts[:2000])
    return {
        "npsim": (emptied, lambda m: m.encode(texts)),
        "npsim, 1 thread": (emptied, lambda m: m.encode(texts, threads=1)),
    }


def session(path, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options)


def by_length(run, texts, tokenizer_file, size=256):
    """Tokenise all at once, then run batches of like length, so that little is padding."""
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def encode():
        ids = [encoded.ids for encoded in tokenizer.encode_batch_fast(texts)]
        lengths, parts = np.array(list(map(len, ids))), []
        order = lengths.argsort()
        for batch in np.split(order, range(size, len(ids), size)):
            mask = np.arange(lengths[batch[-1]]) < lengths[batch, None]
            rows = np.zeros(mask.shape, np.int64)
            rows[mask] = [row for k in batch for row in ids[k]]
            parts.append(run(rows, mask.astype(np.int64)))
        return np.concatenate(parts)[order.argsort()]

    return encode


def same_weights(model, folder, threads):
    """The model in PyTorch and in ONNX Runtime, as functions of padded ids; and its tokeniser."""
    graph, tokenizer = npsim.export(model, Path(folder, "model.onnx"))
    member, runtime = model.ensemble.members[0], session(graph, threads)
    network = TorchNetwork(member.network, member.table, model.settings)

    def in_torch(rows, mask):
        torch.set_num_threads(threads)
        with torch.inference_mode():
            return network.encode(torch.from_numpy(rows).T, torch.from_numpy(mask.sum(1))).numpy()

    def in_runtime(rows, mask):
        return runtime.run(None, {"input_ids": rows, "attention_mask": mask})[0]

    return {"PyTorch": in_torch, "ONNX Runtime": in_runtime}, tokenizer


def paper():
    model = npsim.train("sick", preset="paper", epochs=2)
    with tempfile.TemporaryDirectory() as folder:
        peers, tokenizer = same_weights(model, folder, cores())
        for name, texts in inputs().items():
            # The PyTorch peer lacks the step that hashes the tokens of a foreign script.
            library, foreign = (
                Tokenizer.from_file(str(tokenizer)),
                model.vectors.tokenizer.pieces.foreign,
            )
            sample = [text for text in texts[:300] if not foreign[library.encode(text).ids].any()]
            for run in peers.values():
                theirs = by_length(run, sample, tokenizer)()
                np.testing.assert_allclose(theirs, model.encode(sample), atol=2e-3)
            contenders = {
                peer: (functools.partial(by_length, run, texts, tokenizer), lambda encode: encode())
                for peer, run in peers.items()
            }
            report(f"encode, paper, {name}", race(ours(model, texts) | contenders, 2))


def model2vec(table=None):
    """The shape of potion-base-8M: BERT's wordpieces and 256 columns. Speed ignores the values."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if table is None:
        table = np.random.default_rng(0).standard_normal(
            (tokenizer.get_vocab_size(), 256), np.float32
        )
    peer = StaticModel(table, tokenizer, normalize=True, max_length=None)
    peer.encode(["warm"])
    return peer


def mean():
    peer, sample = model2vec(), [text for text in corpora.glosses()[:500] if text.isascii()]
    with tempfile.TemporaryDirectory() as folder:  # given the peer's table, npsim gives its vectors
        peer.save_pretrained(folder)
        np.testing.assert_allclose(
            untrained(load_vectors(folder)).encode(sample), peer.encode(sample), atol=1e-5
        )
    for name, texts in inputs().items():
        theirs = {
            f"model2vec, {how}": (
                lambda: model2vec(peer.embedding),
                functools.partial(in_batches, texts, size),
            )
            for how, size in (("at once", len(texts)), ("batched", 4096))
        }
        report(f"encode, mean, {name}", race(ours(npsim.load("mean"), texts) | theirs))


def in_batches(texts, size, peer):
    if size >= len(texts):
        return peer.encode(texts)
    vectors = np.empty((len(texts), peer.dim), np.float32)
    for first in range(0, len(texts), size):
        vectors[first : first + size] = peer.encode(texts[first : first + size])
    return vectors


def against_minilm():
    """MiniLM is another model, so only the speed compares. It is timed on a part, and scaled."""
    for name, texts in inputs().items():
        part = texts[: 50 if "long" in name else 1000]
        seconds = race(
            ours(npsim.load(), texts) | {"MiniLM int8": functools.partial(minilm, part)}, 3
        )
        seconds["MiniLM int8"] *= len(texts) / len(part)
        report(f"encode, base, {name}", seconds)


def latency():
    model, texts = npsim.train("sick"), corpora.glosses()[:4000]
    head, contenders = model.members[0].network.head, {"npsim": model.score}
    a, p = np.exp(head.log_a.value[0]), 1 + np.exp(head.log_excess.value[0])
    with tempfile.TemporaryDirectory() as folder:
        peers, path = same_weights(
            model, folder, 1
        )  # for one pair, a second thread only slows them
        tokenizer = Tokenizer.from_file(str(path))
        tokenizer.no_padding()

    def score(run, *pair):
        ids = [tokenizer.encode(text).ids for text in pair]
        rows, mask = np.zeros((2, 2, max(map(len, ids))), np.int64)
        for k, one in enumerate(ids):
            rows[k, : len(one)], mask[k, : len(one)] = one, 1
        y = run(rows, mask)
        return float(
            np.interp(1 - a * (head.scale * abs(y[0] - y[1]).sum()) ** p, *model.calibration)
        )

    contenders |= {name: functools.partial(score, run) for name, run in peers.items()}
    medians, scores = {name: [] for name in contenders}, {}
    for _ in range(3):
        for name, run in contenders.items():
            model.vectors.tokenizer.clear_cache()
            times, scores[name] = [], []
            for pair in zip(texts[::2], texts[1::2], strict=True):
                start = time.perf_counter()
                scores[name].append(run(*pair))
                times.append(time.perf_counter() - start)
            medians[name].append(np.median(times))
            np.testing.assert_allclose(scores[name], scores["npsim"], atol=1e-3)
    report("score, one pair, default", {name: min(values) for name, values in medians.items()})
