"""Categories, `classify` and `cluster`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, normalized_mutual_info_score, silhouette_score

import npsim
from npsim.jobs import cluster, themes
from npsim.model.categories import Categories
from npsim.nn.ops import unit_forward
from npsim.tables.categories import category_key

SORTED = Path(__file__).parents[1] / "examples/support/sorted.csv"
TICKETS = pd.read_csv(SORTED)
NEW = {
    "You charged me two times": "billing",
    "the box never came": "delivery",
    "can't sign in any more": "account",
    "Who won the football last night?": None,
    "": None,
}


@pytest.fixture(scope="module")
def sorter():
    return npsim.train(SORTED)


def test_a_text_gets_its_category_or_none(sorter, here):
    sorter.save("m")
    assert sorter.classify(list(NEW)) == npsim.load("m").classify(list(NEW)) == list(NEW.values())
    assert sorter.classify("the box never came") == "delivery" and sorter.classify([]) == []
    assert sorter.classify(list(NEW), threshold=0).count(None) == 1
    with pytest.raises(npsim.NpsimError, match="no categories"):
        npsim.load().classify(["a text"])


def test_the_commands_train_sort_and_measure(run, write):
    messy = TICKETS.rename(columns={"text": "Message", "category": "Intent"})
    messy.loc[0, "Intent"], messy.loc[1, "Intent"] = " BILLING ", ""
    messy.to_csv("t.csv", sep=";", index=False)
    made = json.loads(run("train", "t.csv", "-o", "m", "--json").stdout)
    assert made["categories"] == ["account", "billing", "delivery"]

    write("new.csv", [["message", "comment", "category"], *([text, "a b c", "?"] for text in NEW)])
    rows = json.loads(run("classify", "new.csv", "-m", "m", "--json").stdout)
    assert [row["npsim_category"] for row in rows] == list(NEW.values())
    assert min(row["score"] for row in rows[:3]) > 0.5 > rows[3]["score"]
    assert "macro F1" in run("eval", SORTED, "-m", "m").stdout
    assert "holds categories" in run("tune", "t.csv", status=1).stderr
    assert "--head is only for pairs" in run("train", "t.csv", "--head", "align", status=2).stderr


def test_eval_names_confusions_and_mislabelled_rows(sorter):
    spoilt = pd.concat([TICKETS, pd.DataFrame({"text": ["Who won?"], "category": ["sport"]})])
    spoilt.iloc[[1, 4], 1] = "account"
    result = npsim.evaluate(sorter, spoilt)
    assert (
        result.accuracy == pytest.approx(46 / 48) and result.unknown == result.unknown_refused == 1
    )
    expected = f1_score(spoilt["category"][:48], TICKETS["category"], average="macro")
    assert result.macro_f1 == pytest.approx(expected)
    assert result.confusions == [{"category": "account", "taken_for": "delivery", "count": 2}]
    assert {row["place"] for row in result.mislabelled} == {"row 2", "row 5"}


@pytest.mark.parametrize(
    ("names", "options", "sorts"),
    [
        (["text", "note", "category"], {}, True),
        (["text", "note", "team"], {"category_column": "team"}, True),
        (["subject", "body", "team"], {"category_column": 3, "text_column": [1, 2]}, True),
        (["question", "answer", "category"], {"label_column": "none"}, False),
        (["question", "answer", "category"], {}, False),
        (["text", "note", "category"], {"text_column": ["text", "category"]}, False),
    ],
)
def test_what_counts_as_a_file_of_categories(names, options, sorts):
    rows = [(text, f"ok {k}", category) for k, (text, category) in enumerate(TICKETS.values)]
    frame = pd.DataFrame(rows, columns=names)
    if "text_column" in options and not sorts:
        frame = frame.drop(columns="note")
    assert bool(npsim.train(frame, epochs=1, **options).categories) == sorts


def test_a_mislabelled_row_shows_even_in_the_training_file():
    things = {
        "parcel": "my parcel is late",
        "bill": "the invoice is wrong",
        "login": "lost password",
    }
    rows = [[f"{text} {k}", name] for name, text in things.items() for k in range(30)]
    rows[4][1] = "login"
    frame = pd.DataFrame(rows, columns=["text", "category"])
    (row,) = npsim.evaluate(npsim.train(frame, epochs=60, lr=0.02), frame).mislabelled
    assert (row["place"], row["likelier"]) == ("row 5", "parcel")


def test_eval_reads_the_columns_that_training_read():
    frame = TICKETS.rename(columns={"text": "subject"}).assign(body="Please help.")
    columns = {"text_column": ["subject", "body"]}
    model = npsim.train(frame, category_column="category", **columns)
    assert npsim.evaluate(model, frame) == npsim.evaluate(model, frame, **columns)


def test_a_signature_is_no_theme():
    footer = "\nKind regards, John Smith\nSent from my phone"
    signed = [text + footer * (k % 2) for k, text in enumerate(TICKETS["text"])]
    plain, found = (npsim.cluster(each, clusters=3) for each in (TICKETS["text"], signed))
    assert normalized_mutual_info_score(plain.labels, found.labels) == pytest.approx(1)


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    vectors, _ = unit_forward(rng.normal(size=(3000, 8)))
    true = Categories(list("abcd"), np.eye(4, 8), [], sharpness=7, nearest_miss=-2)
    chances = np.exp(true.log_chances(vectors @ true.centres.T))[:, :-1]
    right = (chances.cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1).clip(max=3)
    fitted = true._replace(sharpness=30).calibrated(vectors @ true.centres.T, right)
    guesses = fitted.guesses(vectors)
    assert guesses.probability.mean() == pytest.approx(np.mean(guesses.best == right), abs=0.05)
    assert np.mean(~guesses.fits[guesses.best == right]) < 0.02


def test_themes_are_found_named_and_counted(monkeypatch):
    texts = [*TICKETS["text"], " ", TICKETS["text"][0].upper()]
    result = npsim.cluster(texts, clusters=3)
    assert normalized_mutual_info_score(TICKETS["category"], result.labels[:48]) > 0.6
    assert result.labels[-2:] == [-1, result.labels[0]]
    sizes = [theme.size for theme in result.themes]
    assert sizes == sorted(sizes, reverse=True) == [result.labels.count(k) for k in range(3)]
    for theme in result.themes:
        own = [text for text, k in zip(texts, result.labels, strict=True) if k == theme.number]
        assert set(theme.typical) <= set(own)
        assert all(word in " ".join(own).lower() for word in theme.name.split(", "))
    assert npsim.cluster(texts[::-1], clusters=3).labels == result.labels[::-1]

    clear = [
        f"{thing} {k}"
        for thing in ("late parcel", "wrong bill", "lost password")
        for k in range(30)
    ]
    monkeypatch.setattr(cluster, "SAMPLE", 60)
    assert normalized_mutual_info_score(np.arange(90) // 30, npsim.cluster(clear).labels) == 1


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7])
def test_a_few_texts_have_themes_too(count, here):
    texts = TICKETS["text"][:count]
    assert len(npsim.cluster(texts, report="page.html").labels) == count
    assert len(npsim.cluster(texts, clusters=count).themes) == count
    with pytest.raises(npsim.NpsimError, match="too few"):
        npsim.cluster(texts, clusters=count + 1)


def test_the_silhouette_is_scikit_learn_s():
    rng = np.random.default_rng(0)
    vectors, labels = (
        unit_forward(rng.normal(size=(40, 5)))[0],
        np.append(rng.integers(3, size=39), 3),
    )
    expected = silhouette_score(vectors, labels, metric="cosine")
    assert themes.silhouette(vectors, labels) == pytest.approx(expected)


def test_the_page_stands_alone_and_keeps_text_as_text(run, write):
    write("t.txt", "\n".join([*TICKETS["text"], "<script>alert(1)</script> & <b>"]))
    rows = json.loads(run("cluster", "t.txt", "--report", "page.html", "--json").stdout)
    page = Path("page.html").read_text("utf-8")
    assert page.count("<circle") == len(rows) == 49 and list(rows[0]) == [
        "text",
        "cluster",
        "theme",
    ]
    assert "&lt;script&gt;" in page and "<script" not in page and "http" not in page


def test_a_category_is_one_however_unicode_spells_it():
    assert len({category_key(name) for name in ("Café", "cafe\u0301", "ｃａｆé")}) == 1
