"""Search by words beside meaning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import npsim
from npsim.retrieval.postings import Postings, overlap
from npsim.text.terms import word_counts

STORED = Path(__file__).with_name("stored")
THINGS = ["cordless phone", "desk phone", "phone battery", "wall charger"]
NUMBERS = np.random.default_rng(0).permutation(9000)[:120] + 1000
PARTS = [f"Acme {THINGS[k % 4]} KX-{number}" for k, number in enumerate(NUMBERS)]


def rows_of(hits):
    return [hit.row for hit in hits]


def test_a_code_finds_its_row_however_it_is_written():
    queries = [f"phone {text.split()[-1].replace('-', '').lower()}" for text in PARTS]

    def found(rank):
        hits = npsim.search(queries, PARTS, k=1, rank=rank)
        return np.mean([rows_of(each) == [row] for row, each in enumerate(hits)])

    assert found("words") == found(None) == found("both") == 1 > found("meaning") + 0.2


def test_the_score_stays_the_model_s_own_and_a_threshold_comes_before_k(model, texts):
    query, corpus = f"{texts[0]} {PARTS[3][-7:]}", texts[:200] + PARTS
    scores = model.score(query, corpus)
    threshold = np.sort(scores)[-5:-3].mean()
    for rank in ("both", "words"):
        hits = model.search(query, corpus, k=4, rank=rank, threshold=threshold)
        assert [hit.score for hit in hits] == pytest.approx(scores[rows_of(hits)], abs=1e-5)
        unlimited = model.search(query, corpus, k=len(corpus), rank=rank)
        assert rows_of(hits) == [hit.row for hit in unlimited if hit.score >= threshold][:4]
    assert len(model.search(query, corpus, k=4, threshold=threshold)) == 4


def test_by_words_a_row_must_share_one():
    assert rows_of(npsim.search("parcels", ["a package", "my parcel", ""], rank="words")) == [1]
    assert rows_of(npsim.search("包裹", ["我的包裹在哪里", "取消订单"], rank="words")) == [0]
    assert npsim.search("anything", [], rank="words") == npsim.search("", ["a", ""]) == []


def test_a_title_is_not_drowned_by_its_description(here):
    titles = ["Refund for a broken kettle", "Changing the delivery address", "Forgotten password"]
    bodies = [f"We are open on {day}, and the car park is free. " * 30 for day in "MTW"]
    frame = pd.DataFrame({"title": titles, "body": bodies})
    npsim.index(frame, text_column=["title", "body"], output="c.index")
    queries = ["money back, faulty teapot", "ship it to another street", "cannot log in"]
    assert list(map(rows_of, npsim.search(queries, "c.index", k=1))) == [[0], [1], [2]]
    assert list(map(rows_of, npsim.search(queries, "c.index", k=1, rank="meaning"))) != [
        [0],
        [1],
        [2],
    ]


def test_an_index_of_format_1_goes_on_ranking_by_meaning(here):
    old = npsim.index(STORED / "format-1/untrained.index")
    assert old.rank == "meaning"
    old.save("again.index")
    assert npsim.index("again.index").rank == "meaning"
    assert old.search("cancel", rank="words")[0].text == "cancel it"


def test_skip_self_gives_the_nearest_other_rows_even_among_copies(write, run):
    texts = ["where is my parcel", "cancel my plan", "where is my parcel", "end my subscription"]
    for queries in (None, texts):
        found = npsim.search(queries, texts, k=1, skip_self=True)
        assert list(map(rows_of, found)) == [[2], [3], [0], [1]]
    write("t.csv", [["id", "text"], *zip("ABCD", texts, strict=True)])
    write("some.csv", [["id", "text"], ["C", texts[2]], ["Z", "stop my plan"]])

    def matches(*more):
        lines = run("search", "--corpus", "t.csv", "--skip-self", "-k", 1, *more).stdout
        return [line.split("\t")[3] for line in lines.splitlines()]

    assert matches() == ["match_id", "C", "D", "A", "B"]
    assert matches("--queries", "some.csv") == ["match_id", "A", "B"]


@pytest.mark.parametrize("rank", [None, "meaning", "words"])
def test_eval_ranks_as_search_does(rank):
    queries = [f"phone {text[-4:]}" for text in PARTS[::3]]
    hits = npsim.search(queries, PARTS, k=1, rank=rank)
    first = np.mean([rows_of(each) == [3 * k] for k, each in enumerate(hits)])
    pairs = list(zip(queries, PARTS[::3], strict=True))
    result = npsim.evaluate(None, pairs, corpus=PARTS, rank=rank, baselines=False)
    assert result.recall_at_1 == pytest.approx(first)


def test_a_title_stands_for_its_row_as_an_answer_and_as_a_query():
    corpus = pd.DataFrame(
        {"title": ["login fails", "printer jam"], "body": ["since May", "tray 2"]}
    )
    both = ["title", "body"]
    pairs = [("cannot log in", "login fails"), ("paper is stuck", "printer jam")]
    assert npsim.evaluate(None, pairs, corpus=corpus, corpus_column=both).mrr == 1
    for queries in (corpus, corpus["title"]):
        found = npsim.search(queries, corpus, k=1, skip_self=True, text_column=both)
        assert list(map(rows_of, found)) == [[1], [0]]


def test_a_misspelt_name_finds_its_row_but_another_word_does_not():
    corpus = ["ask Okonkwo", "a simple plan"]
    assert list(map(rows_of, npsim.search(["Okonkow", "sample"], corpus, rank="words"))) == [
        [0],
        [],
    ]


def test_words_are_counted_by_their_stems():
    vocabulary = {}
    counts = word_counts(["Orders, ordered: KX-10!", ""], vocabulary, grows=True)
    assert dict(zip(vocabulary, counts.toarray()[0], strict=True)) == {
        "order": 2,
        "kx": 1,
        "10": 1,
        "kx10": 1,
    }
    assert word_counts(["order more"], vocabulary, grows=False).sum() == 1


@given(seed=st.integers(0, 1000), count=st.integers(1, 40))
def test_sparse_products_and_candidates_equal_the_dense_ones(seed, count):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(1, 4, (n, 12)) * (rng.random((n, 12)) < 0.2) for n in (7, 30))
    dense, (left, right) = a @ b.T, rng.integers(7, size=(2, 50))
    a, b = (sparse.csr_array(each.astype(np.float32)) for each in (a, b))
    np.testing.assert_array_equal(overlap(a, left, b, right).product, dense[left, right])
    best = np.argsort(-dense, axis=1, kind="stable")[:, :count]
    best[np.take_along_axis(dense, best, 1) == 0] = -1
    np.testing.assert_array_equal(
        Postings(b, 30).candidates(a, np.arange(7), count, 1)[:, :30], best
    )


def test_matching_pairs_set_the_weight_of_words(here):
    """An answer shares a ticket's code in one set of pairs, and another ticket's in the other."""
    numbers = np.random.default_rng(0).permutation(9000)[:600] + 1000
    topics = np.random.default_rng(0).choice(THINGS + ["red", "old", "small", "wet"], (600, 3))
    queries = [f"{' '.join(words)} kx{n}" for words, n in zip(topics, numbers, strict=True)]

    def weight(codes):
        answers = [f"{' '.join(words)}, see kx{n}" for words, n in zip(topics, codes, strict=True)]
        npsim.train(list(zip(queries, answers, strict=True)), epochs=1, output="m")
        return npsim.load("m").word_weight

    assert weight(np.roll(numbers, 1)) < 0.5 < weight(numbers)
