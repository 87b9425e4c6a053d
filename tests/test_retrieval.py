"""`search`, `dedupe`, `embed` and `score --pairs`."""

import csv
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npsim
from benchmarks.harness import recall
from npsim.indexing import corpus as corpora
from npsim.indexing import index
from npsim.jobs import merger
from npsim.nn import registry
from npsim.nn.heads import Cosine
from npsim.retrieval import nearest, shortlist
from npsim.retrieval.unfolding import choose_edges, unfold

phrase = st.lists(st.sampled_from("cat dog kitten puppy runs sleeps Cat".split()), max_size=4).map(
    " ".join
)


def read(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", ["default", "best"])
@given(
    texts=st.lists(phrase, max_size=25), threshold=st.floats(0.2, 0.99), block=st.integers(1, 30)
)
def test_dedupe_equals_brute_force_at_any_block_size(models, name, texts, threshold, block):
    model, keepers, first_copy = models[name], [], {}
    for row, text in enumerate(texts):
        kept = [other for other in range(row) if keepers[other] is None]
        scores, first = (
            model.score(text, [texts[other] for other in kept]),
            first_copy.setdefault(text.lower(), row),
        )
        if text and first != row:
            keepers.append(first if keepers[first] is None else keepers[first])
        else:
            keepers.append(kept[scores.argmax()] if kept and scores.max() >= threshold else None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merger, "BLOCK", block)
        patch.setattr(nearest, "CORPUS_BLOCK", block)
        result = model.dedupe(texts, threshold=threshold, guard=False)
    assert result.duplicate_of == keepers
    for text, keeper, score in zip(texts, keepers, result.scores, strict=True):
        assert keeper is None or score == pytest.approx(model.score(text, texts[keeper]), abs=1e-5)
    assert not model.dedupe(
        [texts[row] for row in result.kept], threshold=threshold, guard=False
    ).groups


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ("order 48213 is late", "order 31284 is late", "numbers"),
        ("send two chairs", "send three chairs", "numbers"),
        ("the shop is open", "the shop isn’t open", "negation"),
        ("move it from savings to checking", "move it from checking to savings", "roles"),
        (
            "please move it from savings to checking now",
            "move it to savings from checking",
            "roles",
        ),
        ("the dose is .5 mg", "the dose is 5 mg", "numbers"),
        ("我想从北京飞到上海", "我想从上海飞到北京", "roles"),
        ("riesco ad accedere al conto", "non riesco ad accedere al conto", "negation"),
        ("send two chairs", "Send 2 chairs!", None),
        ("the shop is not open", "the shop isn't open", None),
        ("move it from savings to checking", "move it to checking from savings", None),
        ("cats and dogs are welcome", "dogs and cats are welcome", None),
    ],
)
def test_the_guard(a, b, reason):
    result = npsim.dedupe([a, b], "mean", threshold=0.5)
    assert [pair.reason for pair in result.borderline] == [reason] * bool(reason)
    assert len(result.kept) == 1 + bool(reason) and npsim.dedupe(
        [a, b], "mean", threshold=0.5, guard=False
    ).kept == [0]


@pytest.mark.parametrize("name", ["mean", "base", "default"])
def test_a_shared_footer_makes_no_duplicates(models, texts, name):
    footer = (
        " This message is confidential and meant only for its addressee; "
        "if it reached you by mistake, tell the sender and delete it."
    )
    clean = [*texts[:400], texts[0].replace(" my ", " ", 1)]
    plain, signed = (
        models[name].dedupe(rows, threshold=0.9)
        for rows in (clean, [text + footer for text in clean])
    )
    merged = [row for row, keeper in enumerate(signed.duplicate_of) if keeper is not None]
    assert merged[-1] == 400 and len(merged) > 0.7 * (len(clean) - len(plain.kept))
    for row in merged:
        pair = [clean[signed.duplicate_of[row]], clean[row]]
        assert models[name].score(*pair) > 0.65 or npsim.dedupe(pair).kept == [0]
    assert (
        len(models[name].dedupe([text + footer for text in clean], threshold=0.9, guard=False).kept)
        < len(signed.kept) - 20
    )


def test_easy_dev_pairs_do_not_let_unrelated_rows_merge(rows):
    model = npsim.train([row for row in rows if row[2] in (0, 5)], precision=0.7)
    assert model.thresholds.dedupe(0.7)[0] > model.thresholds.match + 0.1


def test_a_common_complaint_is_no_footer():
    complaint = "I cannot log in to my account since the last update of the app"
    rows = [complaint + ending for ending in ("", ".", "!", "!!", " please", ". Thanks", "?")]
    assert npsim.dedupe(rows, threshold=0.9).kept == [0]


def test_rows_keep_their_ids_and_columns(run, write):
    rows = [
        ["id", "text", "score"],
        ["007", "hi there", "a"],
        ["B", "", "b"],
        ["C", "Hi  there", "c"],
        ["D", "", "d"],
        ["E", "hi there!", "e"],
    ]
    run("dedupe", write("t.csv", rows), "--threshold", 0.9, "-o", "out.csv")
    out = read("out.csv")
    assert [row[:3] for row in out] == rows and out[0][3:] == [
        "duplicate_of",
        "npsim_score",
        "differs",
    ]
    assert [row[3] for row in out[1:]] == ["", "", "007", "", "007"] and out[-1][-1] == "[] -> [!]"
    run("dedupe", "t.csv", "--threshold", 0.9, "--kept-only", "-o", "kept.csv")
    assert read("kept.csv") == [rows[k] for k in (0, 1, 2, 4)]
    assert (
        "also an input" in run("dedupe", "t.csv", "-o", "./t.csv", status=1).stderr
        and read("t.csv") == rows
    )


def test_one_file_against_another(run, write):
    new = "a red bus\na blue whale\na blue whale\n"
    found = json.loads(
        run(
            "dedupe",
            "-",
            "--against",
            write("old.txt", "green tea\nA red bus\n"),
            "--json",
            stdin=new,
        ).stdout
    )
    assert [row["duplicate_of"] for row in found] == [2, None, None]


def test_borderline_pairs_can_be_labelled_and_trained_on(run, write, texts):
    run("dedupe", write("t.txt", "\n".join(texts)), "--borderline", "b.csv", "-o", "out.csv")
    header, *pairs = read("b.csv")
    assert "line 2: the label is missing" in run("train", "b.csv", status=1).stderr
    write(
        "b.csv",
        [header, *([*row[:4], "no" if row[6] == "negation" else "yes", *row[5:]] for row in pairs)],
    )
    assert "labels from label" in run("train", "b.csv", "--epochs", 1).stderr


@given(
    corpus=st.lists(phrase, max_size=60),
    query=phrase,
    k=st.integers(1, 5),
    block=st.integers(1, 70),
)
def test_search_equals_brute_force(models, corpus, query, k, block):
    model = models["default"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nearest, "CORPUS_BLOCK", block)
        hits = model.search(query, corpus, k, rank="meaning")
    scores = model.score(query, corpus)
    expected = sorted(
        (score for score, text in zip(scores, corpus, strict=True) if text and query), reverse=True
    )[:k]
    assert [hit.score for hit in hits] == pytest.approx(expected, abs=1e-5)
    assert [hit.score for hit in hits] == pytest.approx([scores[hit.row] for hit in hits], abs=1e-5)


@pytest.fixture
def compressed(monkeypatch):
    """Make a small corpus take the path of a large one."""
    for module in (shortlist, corpora):
        monkeypatch.setattr(module, "COMPRESSED_ROWS", 100)
    monkeypatch.setattr(shortlist, "COMPRESSED_QUERIES", 1)
    monkeypatch.setattr(shortlist, "GROUPED_ROWS", 1000)
    monkeypatch.setattr(shortlist, "ROWS_PER_GROUP", 50)
    monkeypatch.setattr(nearest, "EXACT_PAIRS", {False: 0, True: 0})


@pytest.mark.parametrize(
    "how",
    [{}, {"preset": "paper"}, {"preset": "paper", "hidden": 15, "ensemble": 3}, {"head": "cosine"}],
    ids=str,
)
def test_the_shortlist_finds_what_exact_search_finds(how, rows, texts, compressed, here):
    model, rng = npsim.train(rows, epochs=3, **how), np.random.default_rng(0)
    spliced = [f"{a} {b}" for a, b in rng.choice(texts, (8000, 2))]
    queries, corpus = spliced[:200], spliced[200:]
    model.index(corpus, output="c.index")
    exact = model.search(queries, corpus, exact=True, rank="meaning")
    assert recall(model.search(queries, "c.index", rank="meaning"), exact) >= 0.99
    found, exact = model.search(queries, "c.index"), model.search(queries, corpus, exact=True)
    shared = [
        {hit.row for hit in a} & {hit.row for hit in b} for a, b in zip(found, exact, strict=True)
    ]
    assert np.mean(list(map(len, shared))) >= 9.8


def test_the_shortlist_finds_the_duplicates_that_exact_dedupe_finds(models, texts, compressed):
    model = models["default"]
    assert model.dedupe(texts).duplicate_of == model.dedupe(texts, exact=True).duplicate_of


def test_a_learner_s_head_is_searched_exactly(rows, texts, compressed, monkeypatch):
    class Opposite(Cosine):
        def forward(self, *arguments):
            cosines, saved = super().forward(*arguments)
            return -cosines, saved

    monkeypatch.setitem(registry.HEADS, "opposite", Opposite)
    model = npsim.train(rows, encoder="mean", head="opposite", vector_lr=0)
    assert model.index(texts).search("my parcel") == model.search("my parcel", texts, exact=True)


def test_unfolded_vectors_have_squared_distances_like_manhattan_ones():
    vectors = np.random.default_rng(0).normal(size=(400, 64)).astype(np.float32)
    vectors *= np.geomspace(0.1, 10, 64, dtype=np.float32)
    vectors[:, 0] = 7  # a column that never varies
    points = unfold(vectors, choose_edges(vectors, 8))
    manhattan = abs(vectors[1:] - vectors[0]).sum(axis=1)
    unfolded, plain = (((x[1:] - x[0]) ** 2).sum(axis=1) for x in (points, vectors))
    assert np.corrcoef(manhattan, unfolded)[0, 1] > 0.98 > np.corrcoef(manhattan, plain)[0, 1]


def test_an_index_refuses_another_model(models, here):
    built = models["default"].index(["a cat"], output="c.index")
    for corpus in (built, "c.index"):
        with pytest.raises(npsim.NpsimError, match="another model"):
            models["paper"].search("a", corpus)


def test_search_can_answer_no_match(run, write):
    write(
        "faq.csv",
        [
            ["id", "question", "answer"],
            ["F1", "How do I reset my password?", "Use the link."],
            ["F2", "Where is my parcel?", "Track it online."],
        ],
    )
    assert (
        run("search", "purple elephants", "--corpus", "faq.csv", "--threshold", "auto").stdout
        == "no match\n"
    )
    run(
        "search",
        "--queries",
        write("q.txt", "reset my password\npurple elephants\n"),
        "--corpus",
        "faq.csv",
        "--threshold",
        "auto",
        "-o",
        "out.csv",
    )
    assert [row[:-1] for row in read("out.csv")] == [
        ["text", "rank", "match_id", "match", "match_answer"],
        ["reset my password", "1", "F1", "How do I reset my password?", "Use the link."],
        ["purple elephants", "", "", "", ""],
    ]


def test_embed_streams_rows_in_order(run, write, texts, monkeypatch):
    monkeypatch.setattr("npsim.jobs.streams.CHUNK", 100)
    run("embed", write("t.txt", "\n".join(texts)), "-o", "v.npy")
    np.testing.assert_allclose(np.load("v.npy"), npsim.load().encode(texts), atol=1e-6)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "xlsx", "parquet", "csv.gz"])
def test_scored_pairs_survive_every_format(suffix, run, write):
    rows = [
        ["a", "b"],
        ["=1+1", 'say "hi",\n\tthen go'],
        ["<r>x</r>", "http://example.org é"],
        ["None", "None"],
    ]
    run("score", "--pairs", write("p.csv", rows), "--no-escape", "-o", f"out.{suffix}")
    readers = {
        "xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
        "parquet": pd.read_parquet,
        "json": pd.read_json,
        "jsonl": pd.read_json,
    }
    options = {"tsv": {"sep": "\t"}, "jsonl": {"lines": True}}.get(suffix, {})
    out = readers.get(suffix, pd.read_csv)(f"out.{suffix}", **options).fillna("None")
    assert out[["a", "b"]].values.tolist() == rows[1:]
    assert out["score"].tolist() == pytest.approx(
        [npsim.load().score(*row) for row in rows[1:]], abs=1e-5
    )
    if suffix == "xlsx":
        assert openpyxl.load_workbook("out.xlsx").active["A2"].data_type == "s"


def test_a_late_bad_row_leaves_no_output(run, write, here):
    write("p.csv", "a,b\n" + "the cat,the dog\n" * 40_000 + "one,two,three\n")
    assert (
        "line 40002"
        in run("score", "--pairs", "p.csv", "-o", write("out.csv", "old"), status=1).stderr
    )
    assert Path("out.csv").read_text() == "old" and len(list(here.iterdir())) == 2


def test_a_data_frame_keeps_its_row_numbers():
    assert npsim.dedupe(
        pd.DataFrame({"text": ["red bus", None, "blue car", "blue car", "van"]})
    ).kept == [0, 1, 2, 4]


def test_form_letters_do_not_crowd_out_their_copies(compressed):
    letters = [f"Order {k} has not arrived yet" for k in range(10_000, 13_000)]
    some = letters[::30]
    assert not npsim.dedupe(some, against=letters).kept
    assert [hits[0].text for hits in npsim.index(letters).search(some, k=1)] == some
    found = npsim.dedupe(letters + [f"{text}." for text in some]).duplicate_of
    assert found == [None] * 3000 + list(range(0, 3000, 30))


def test_a_large_k_is_searched_a_few_queries_at_a_time(texts, monkeypatch):
    expected = npsim.search(texts[:30], texts, k=10**6, threshold=0.8)
    sizes, whole = [], index.nearest
    monkeypatch.setattr(index, "CANDIDATES_AT_ONCE", 4 * len(texts))
    monkeypatch.setattr(
        index, "nearest", lambda *given: sizes.append(len(given[1])) or whole(*given)
    )
    assert npsim.search(texts[:30], texts, k=10**6, threshold=0.8) == expected
    assert max(sizes) == 4


def test_faiss_is_left_alone_beside_pytorch_on_macos(texts, compressed, here, monkeypatch):
    expected = npsim.index(texts, output="c.index").search(texts[:5], exact=True)
    monkeypatch.setattr(shortlist, "sys", SimpleNamespace(platform="darwin", modules={"torch"}))
    monkeypatch.setitem(sys.modules, "faiss", None)  # Importing it now fails.
    assert npsim.search(texts[:5], "c.index") == npsim.search(texts[:5], texts) == expected


def test_dedupe_aligns_long_texts_only_where_they_are_near(models, texts, monkeypatch):
    monkeypatch.setattr(merger, "ALIGNED_TOKENS", 24)
    monkeypatch.setattr(merger, "MOST_TOKEN_PAIRS", 10)
    monkeypatch.setattr("npsim.nn.matching.MAX_ALIGNED", 100)
    near_copies = [texts[0], f"{texts[0]} today"]
    unrelated = ["the cat sat on a mat " * 30, "interest rates rose again " * 30]
    found = models["best"].dedupe(unrelated + near_copies, threshold=0.5, guard=False)
    assert found.duplicate_of == [None, None, None, 2]
