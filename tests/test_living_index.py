import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npsim
from npsim.indexing import corpus, database

STORED = Path(__file__).with_name("stored")
FAQ = [
    {"id": "a", "question": "how do I cancel my plan", "team": "billing"},
    {"id": "b", "question": "where is my parcel", "team": "shipping"},
    {"id": "c", "question": "I forgot my password", "team": "account"},
]


def ids_of(hits):
    return [hit.id for hit in hits]


@pytest.fixture(params=[None, "faq.index"], ids=["in memory", "in a file"])
def faq(request, here):
    return npsim.index(FAQ, output=request.param)


@pytest.fixture
def as_if_large(monkeypatch):
    """Some hundred rows get a shortlist, and changes leave their gaps."""
    monkeypatch.setattr(corpus, "COMPRESSED_ROWS", 50)
    monkeypatch.setattr(corpus.Corpus, "is_worn", False)


def test_rows_are_added_replaced_and_removed(faq):
    before = faq.texts
    added = [{"ID": "d", "Question": "refund KX-1032", "lang": "en"}, FAQ[1] | {"team": "post"}]
    assert faq.add(added[:1]) + faq.add(added[1]) == ["d", "b"]
    faq.remove("a")
    assert faq.ids == ["c", "d", "b"] and len(before) == 3
    (hit,) = faq.search("kx1032", rank="words")
    assert hit.fields == {"id": "d", "question": "refund KX-1032", "team": None, "lang": "en"}
    row, id, text, score = faq.search("lost parcel")[0]
    assert faq.others["team"][row] == "post"
    assert pickle.loads(pickle.dumps(faq)).ids == faq.ids
    faq.remove(faq.ids)
    assert faq.search("parcel") == [] and faq.add(FAQ) and len(faq.search("parcel")) == 3


@pytest.mark.parametrize(
    "rows, message",
    [
        ([{"question": "no id"}], "need ids"),
        ([FAQ[0], {"id": "b", "team": "sales"}], "row 2 lacks its question"),
        ([{"id": "a", "question": " "}], "every text is blank"),
        ([FAQ[0], FAQ[0]], "empty or repeated"),
        ([{"id": "a", "team": "words but not the text"}], "no single column is called 'question'"),
        ([{"id": "a", "question": ["a list"]}], "row 1: expected a text"),
    ],
)
def test_a_bad_change_changes_nothing(faq, rows, message):
    with pytest.raises(npsim.NpsimError, match=message):
        faq.add(rows)
    with pytest.raises(npsim.NpsimError, match="no row with the id 'z'"):
        faq.remove(["a", "z"])
    assert faq.texts == [row["question"] for row in FAQ]


def test_rows_without_ids_get_numbers_that_were_never_used(run, write):
    run("index", write("old.txt", "red bus\nblue car\n"), "-o", "i")
    run("index", "--update", "i", "--remove", 2)
    run("index", write("new.csv", "text,order no\ngreen van,1\n"), "--update", "i")
    index = npsim.index("i")
    assert (index.ids, index.texts) == ([1, 3], ["red bus", "green van"])
    assert b"blue car" not in Path("i").read_bytes()


def test_names_ids_and_values_match_only_as_people_mean_them(run, write):
    index = npsim.index([{"id": 1, "text": "one", "price $": 1}], output="i")
    index.add({"id": 2, "text": "two", "Price $": 5, "price €": 4, "day": datetime(2020, 1, 1)})
    (hit,) = index.search("two", where={"day": "2020-01-01"})
    assert (hit.fields["price $"], hit.fields["price €"]) == (5, 4)
    update = "index", "--update", "i"
    assert "Replaced: 1." in run(*update, write("new.csv", "id,text,\n2.0,three,\n")).stderr
    run(*update, write("none.csv", "id,text\n"))
    assert index.texts == ["one", "three"] and "" not in index.others
    with pytest.raises(npsim.NpsimError, match="empty or repeated ids"):
        npsim.index([FAQ[0], FAQ[0]]).add(FAQ[0])
    with pytest.raises(npsim.NpsimError, match="numbers its rows"):
        npsim.index([{"sku": "A", "text": "x"}]).add({"sku": "A", "text": "y"}, id_column="sku")


def test_filters(run, write):
    rows = [["id", "text", "team", "open"], [1, "a parcel", "x", True], [2, "parcels", 7, False]]
    run("index", write("t.csv", [*rows, [3, "a plan", "y", True]]), "-o", "i")
    index = npsim.index("i")
    assert ids_of(index.search("parcel", where={"Team": 7.0})) == ["2"]
    assert ids_of(index.search("parcel", where={"team": ["y", "7"], "open": True})) == ["3"]
    assert index.search("parcel", where={"team": "X"}) == []
    asked = "search", "parcel", "--corpus", "i", "--where"
    shown = run(*asked, "team=x", "--where", "team=y").stdout
    assert "a parcel" in shown and "a plan" in shown and "parcels" not in shown
    assert "It has: id, text, team" in run(*asked, "teem=x", status=1).stderr


@pytest.mark.parametrize("output", [None, "i"])
@pytest.mark.parametrize("name", ["base", "best"])
@settings(max_examples=10)
@given(
    changes=st.lists(st.tuples(st.integers(0, 130), st.none() | st.integers(0, 900)), max_size=12)
)
def test_any_changes_give_the_index_built_afresh(
    name, output, models, texts, tmp_path_factory, changes
):
    def row(id, k):
        return {"id": id, "title": texts[k], "body": texts[k + 1], "side": id % 2}

    rows, options = {id: row(id, id) for id in range(120)}, {"text_column": ["title", "body"]}
    path = output and tmp_path_factory.getbasetemp() / output
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus, "COMPRESSED_ROWS", 50)
        patch.setattr(corpus.Corpus, "is_worn", False)
        index = models[name].index(list(rows.values()), output=path, **options)
        for id, k in changes:
            if rows.pop(id, None) and k is None:
                index.remove(id)
            elif k is not None:
                rows[id] = row(id, k)
                index.add(rows[id])
                hits = index.search(f"{texts[k]} {texts[k + 1]}", where={"side": id % 2})
                assert id in ids_of(hits)
                assert all(hit.fields == list(rows.values())[hit.row] for hit in hits)
    afresh = models[name].index(list(rows.values()), **options)
    for found, expected in zip(
        *(each.search(texts[:3], exact=True) for each in (index, afresh)), strict=True
    ):
        assert [hit[:3] for hit in found] == [hit[:3] for hit in expected]
        np.testing.assert_allclose([h.score for h in found], [h.score for h in expected], atol=1e-5)


def test_a_filter_finds_its_rows_behind_many_nearer_ones(texts, as_if_large):
    near = [{"text": f"where is parcel {k}", "side": "near"} for k in range(600)]
    index = npsim.index(near + [{"text": text, "side": "far"} for text in texts[:600]])
    found, exact = (
        index.search("where is my parcel", where={"side": "far"}, exact=exact) for exact in (0, 1)
    )
    assert found == exact and len(found) == 10 and index.current().shortlist


def test_an_open_index_follows_its_file(here, monkeypatch):
    reader = npsim.index(FAQ, output="i")
    shutil.copy("i", "backup")
    npsim.index(update="i", remove="a")
    assert reader.ids == ["b", "c"]
    os.replace("backup", "i")
    npsim.index(update="i", remove="b")
    assert reader.ids == ["a", "c"]
    npsim.index(["something else"], output="i")
    assert reader.texts == ["something else"]
    monkeypatch.setattr(database, "LOGGED_CHANGES", 2)
    for text in "xyz":
        npsim.index([text], update="i", remove=npsim.index("i").ids)
    assert reader.texts == ["z"] and os.listdir() == ["i"]


def add_ten(name):
    index = npsim.index("i", STORED / "format-1/residual.model")
    for k in range(10):
        index.add({"id": f"{name}{k}", "question": "new"})


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_two_processes_migrate_an_earlier_index_and_lose_nothing(folder, here):
    model = STORED / "format-1/residual.model"
    shutil.copy(STORED / folder / "corpus.index", "i")
    reader = npsim.index("i", model)
    before, hits = reader.records, reader.search("where is my parcel")
    code = "import sys, runpy; runpy.run_path(sys.argv[1])['add_ten'](sys.argv[2])"
    writers = [subprocess.Popen([sys.executable, "-c", code, __file__, name]) for name in "xy"]
    assert [writer.wait() for writer in writers] == [0, 0] and database.is_database("i")
    assert len(reader) == len(before) + 20 and reader.rank == "meaning"
    assert [column[: len(before)] for column in reader.records.cells] == before.cells
    assert reader.search("where is my parcel")[0] == hits[0]


def test_damage_and_a_later_format_are_named(here):
    npsim.index(FAQ, output="i")
    whole = Path("i").read_bytes()
    for damaged in (whole.replace(b"parcel", b"pencil"), whole[: len(whole) // 2]):
        Path("i").write_bytes(damaged)
        with pytest.raises(npsim.NpsimError, match="damaged"):
            npsim.index("i")
        npsim.index(FAQ, output="i")
    with sqlite3.connect("i") as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(npsim.NpsimError, match="Upgrade"):
        npsim.index(FAQ, update="i")


@pytest.mark.parametrize(
    "first, second",
    [
        ("[urgent] my parcel\n", "cancel, please\n"),
        ("id,query\n7,my parcel\n", '8,"cancel,\nplease"\n'),
        ('{"text": "my parcel"}\n', '{"text": "cancel"}\n'),
    ],
)
def test_each_query_is_answered_as_it_arrives(first, second, here):
    npsim.index(FAQ, output="i")
    command = [sys.executable, *"-m npsim search --queries - --corpus i -k 1".split()]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as asked:
        for lines, answer in ((first, "shipping"), (second, "billing")):
            asked.stdin.write(lines)
            asked.stdin.flush()
            assert any(answer in line for line in iter(asked.stdout.readline, ""))
    assert asked.returncode == 0
