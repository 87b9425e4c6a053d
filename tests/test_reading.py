"""The same data, saved as people save it, reads the same."""

import contextlib
import csv
import functools
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npsim
from npsim.tables.layout import Layout
from npsim.tables.pairs import read_pairs
from npsim.tables.texts import TextSource

ROWS = [
    ['"Stop, he said; now', "Ça ne marche pas – 5 €", 4.5],
    ["None", "the café is closed today", 1.0],
    ["=1+1 is my first question", 'she said "no" to that', 0.0],
    ["where is my parcel", "NA", 3.25],
    ["my card was charged twice", "I was billed two times", 5.0],
]
HEADER = ["text_a", "text_b", "label"]


def delimited(rows, separator=",", end="\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, **options).writerows(rows)
    return text.getvalue()


def saved(method, rows, **options):
    content = io.BytesIO()
    getattr(pd.DataFrame(rows[1:], columns=rows[0]), method)(content, index=False, **options)
    return content.getvalue()


def commas(rows):
    return [
        [str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row]
        for row in rows
    ]


FORMS = {
    "plain.csv": delimited,
    "quoted.csv": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "no header.csv": lambda rows: delimited(rows[1:]),
    "upper.CSV": lambda rows: delimited(
        [[name.upper().replace("_", " ") for name in rows[0]], *rows[1:]]
    ),
    "reversed.csv": lambda rows: delimited([[row[-1], *row[:-1]] for row in rows]),
    "german.csv": lambda rows: delimited(commas(rows), ";", "\r\n").encode("cp1252"),
    "hint.csv": lambda rows: "sep=|\n" + delimited(rows, "|"),
    "bom.csv": lambda rows: delimited(rows, end="\r\n").encode("utf-8-sig"),
    "mac.csv": lambda rows: delimited(rows, end="\r"),
    "unicode.txt": lambda rows: delimited(rows, "\t", "\r\n").encode("utf-16"),
    "raw.tsv": lambda rows: "".join("\t".join(map(str, row)) + "\n" for row in rows),
    "title.csv": lambda rows: "Export of 3 May, all queues\n\n" + delimited(rows),
    "pasted.csv": lambda rows: f"```csv\n{delimited(rows)}```\n",
    "padded.csv": lambda rows: delimited(
        [["Tickets", "", "", ""], *([*row, ""] for row in rows), [""] * 4]
    ),
    "gaps.csv": lambda rows: "\n" + delimited([*rows[:2], [], [""] * len(rows[0]), *rows[2:]]),
    "zipped.csv.gz": lambda rows: gzip.compress(delimited(rows).encode()),
    "lines.jsonl": lambda rows: "".join(
        json.dumps(dict(zip(rows[0], row, strict=True))) + "\n\n" for row in rows[1:]
    ),
    "table.parquet": lambda rows: saved("to_parquet", rows),
    "book.xlsx": lambda rows: saved(
        "to_excel",
        rows,
        startrow=2,
        startcol=1,
        engine="xlsxwriter",
        engine_kwargs={"options": {"strings_to_formulas": False}},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_pairs_read_the_same(form, write):
    pairs = read_pairs(write(form, FORMS[form]([HEADER, *ROWS])), Layout())
    assert [list(row) for row in zip(pairs.a, pairs.b, pairs.values, strict=True)] == ROWS
    assert (pairs.range, pairs.kind) == ((0, 5), "graded")


@pytest.mark.parametrize("form", FORMS)
def test_texts_read_the_same(form, write):
    rows = [["ticket_id", "text"], *([f"T-{k}", row[0]] for k, row in enumerate(ROWS))]
    expected = [row[0] for row in ROWS]
    if form == "gaps.csv":  # A row of empty cells keeps its place.
        expected.insert(1, "")
    assert list(TextSource(write(form, FORMS[form](rows)), Layout()).texts()) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", 'yes, that one\n"no, this one\n'),
        (
            "a.csv",
            'Question\nyes, that one\n"""no, this one"\n'.replace(
                "yes, that one", '"yes, that one"'
            ),
        ),
        ("a.csv", 'text\nyes, that one\n"no, this one\n'),
    ],
)
def test_one_text_a_line_keeps_its_commas(name, content, write):
    assert list(TextSource(write(name, content), Layout()).texts()) == [
        "yes, that one",
        '"no, this one',
    ]


@pytest.mark.parametrize(
    "spelling", [("yes", "no"), ("TRUE", "False"), ("1", "0"), ("1,0", "0.0"), ("Y", " n")]
)
def test_yes_and_no(spelling):
    pairs = read_pairs([("a", "b", label) for label in spelling], Layout())
    assert (pairs.kind, pairs.labels.tolist()) == ("binary", [1, 0])


def test_the_range_rounds_outward_and_can_be_given():
    rows = [("a", "b", label) for label in (1.2, 3, 4.2)]
    assert read_pairs(rows, Layout()).range == (1, 5)
    assert read_pairs(rows, Layout(), (0, 6)).labels.tolist() == pytest.approx([0.2, 0.5, 0.7])
    with pytest.raises(npsim.NpsimError, match="row 3.*outside"):
        read_pairs(rows, Layout(), (0, 4))


GOOD = "text_a,text_b,label\n" + "".join(f"a cat,a dog,{1 + k % 5}\n" for k in range(10))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "a cat,a dog,45\n", "line 12.*45"),
        (GOOD + "a cat,a dog,\n", "line 12.*missing"),
        (GOOD + "a cat,a dog,nan\n", "line 12.*'nan'"),
        (GOOD + "a cat, it sat,a dog,3\n", "line 12.*4 fields"),
        (GOOD + '"a cat,a dog,3\na cat,a dog,2\n', "line 12.*quoted"),
        ("text_a,text_b,ann,bob\na cat,a dog,1,2\n", "label_column="),
        ("text_a,text_b,verdict\na cat,a dog,high\n", "label_column="),
        ("x,y1,z,label\nthe cat sat,the dog sat,the cow sat,1\n", "text_column="),
        ("alt,neu\nthe cat sat on the mat,the dog sat on the log\n", "header="),
        ("text_a,text_b,label\n", "no rows"),
        ("text_a,label\na cat sat,1\na dog sat,2\n", "text_column="),
        ("", "empty"),
        ((GOOD + "café,thé,1\n").encode() + b"caf\xe9,tea,1\n", "line 13.*encoding="),
    ],
)
def test_bad_or_ambiguous_input_names_its_cause(content, message, write):
    with pytest.raises(npsim.NpsimError, match=f"p.csv.*{message}"):
        read_pairs(write("p.csv", content), Layout())


def test_a_category_is_not_taken_for_the_text(write):
    path = write("t.csv", "id,channel,message\n" + "".join(f"{k},email,\n" for k in range(9)))
    with pytest.raises(npsim.NpsimError, match="text_column="):
        TextSource(path, Layout())


def test_options_settle_what_is_ambiguous(write):
    path = write("p.csv", "x~w~z~ann~bob\n猫~犬~牛~1~2\n牛~猫~犬~0~4\n".encode("shift_jis"))
    pairs = read_pairs(path, Layout(["z", 1], "BOB", separator="~", encoding="shift_jis"))
    assert (pairs.a, pairs.b, pairs.values.tolist()) == (["牛", "犬"], ["猫", "牛"], [2, 4])


def test_pairs_without_labels_all_match(write):
    pairs = read_pairs(
        write("p.csv", "id,question,answer\n1,how do I pay,use a card\n2,where is it,on its way\n"),
        Layout(),
    )
    assert (pairs.kind, pairs.b) == ("matching", ["use a card", "on its way"])


def test_the_question_comes_first_wherever_it_stands(write):
    assert read_pairs(write("p.csv", "answer,question\nuse a card,how do I pay\n"), Layout()).a == [
        "how do I pay"
    ]


def test_a_file_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr("npsim.tables.contents.MAX_BYTES", 1000)
    for name, content in (("p.csv", GOOD * 20), ("p.csv.gz", gzip.compress(GOOD.encode() * 20))):
        with pytest.raises(npsim.NpsimError, match="limit"):
            read_pairs(write(name, content), Layout())


@functools.cache
def clean_bytes(form):
    """Made once: a workbook holds the time, so its size would change between draws."""
    content = FORMS[form]([HEADER, *ROWS])
    return content.encode() if isinstance(content, str) else content


@settings(max_examples=600)
@given(form=st.sampled_from(list(FORMS)), data=st.data())
def test_a_mangled_file_gives_pairs_or_our_own_error(form, data, tmp_path_factory):
    content = bytearray(clean_bytes(form))
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(content)))
        junk = st.one_of(
            st.binary(max_size=4), st.text(',;\t"\n\r\0{}[]1e', max_size=4).map(str.encode)
        )
        content[at : at + data.draw(st.sampled_from([0, 1, 20, 10**6]))] = data.draw(junk)
    path = tmp_path_factory.getbasetemp() / form
    path.write_bytes(content)
    with contextlib.suppress(npsim.NpsimError):
        pairs = read_pairs(path, Layout())
        assert (
            len(pairs.a) == len(pairs.b) == len(pairs.labels)
            and (pairs.labels >= 0).all()
            and (pairs.labels <= 1).all()
        )
    with contextlib.suppress(npsim.NpsimError):
        assert all(isinstance(text, str) for text in TextSource(path, Layout()).texts())


@pytest.mark.parametrize(
    ("name", "lines", "texts"),
    [
        ("a.csv", "Reset password/Tracking number/Question/Late parcel", slice(None)),
        ("a.txt", "First, open the app/Then tap settings/Finally, log out", slice(None)),
        ("a.txt", "No, thanks/Yes, please/Thanks, wrong number", slice(None)),
        (
            "a.csv",
            "complaint/The app is slow/Refund, I paid twice/Late, it never came/Hi, where is it",
            slice(1, None),
        ),
        ("a.csv", "id,text,2024/1,red bus,5/2,blue car,6", ["red bus", "blue car"]),
        (
            "a.csv",
            "Title:,Weekly report,//id,text,owner/1,red bus,Ann/2,blue car,Bo",
            ["red bus", "blue car"],
        ),
        (
            "piped",
            "ref,thema/1,where is my parcel/2,cancel it",
            ["where is my parcel", "cancel it"],
        ),
        ("piped", '[/{"text": "red bus"},/{"text": "blue car"}/]', ["red bus", "blue car"]),
    ],
)
def test_texts_that_look_like_structure(name, lines, texts, write):
    expected = lines.split("/")[texts] if isinstance(texts, slice) else texts
    assert list(TextSource(write(name, lines.replace("/", "\n")), Layout()).texts()) == expected


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (
            "id,kunde,thema\n1,Ann Marie Lee,Login broken\n2,John van Dyke,Refund late\n",
            "text_column=",
        ),
        ("id,issue,comment\n1,red bus,see the note\n2,blue car,see it\n", "text_column="),
        ("Produkt\nRed shoes\nBlue shirt\nGreen hat\n", "header="),
        ("text\nwhere is my parcel\n".encode("utf-16-le"), "encoding="),
    ],
)
def test_texts_are_not_guessed_at(content, option, write):
    with pytest.raises(npsim.NpsimError, match=option):
        TextSource(write("t.csv", content), Layout())


def test_ids_and_flags_are_neither_texts_nor_labels(write):
    path = write(
        "p.csv",
        "ticket_a,ticket_b,subject_a,subject_b\n205,307,red bus,blue car\n101,150,a van,a cab\n",
    )
    pairs = read_pairs(path, Layout())
    assert (pairs.a, pairs.kind) == (["red bus", "a van"], "matching")
    for header in ("question,answer,published,more", "text_a,text_b,score,my_label"):
        with pytest.raises(npsim.NpsimError, match="label_column="):
            read_pairs(
                write("p.csv", f"{header}\nred bus,blue car,1,0\na van,a cab,0,1\n"), Layout()
            )
    assert (
        len(
            read_pairs(
                write("p.csv", "0,1,2\nred bus,blue car,1\na van,a cab,0\n"),
                Layout(encoding="utf-8-sig"),
            )
        )
        == 2
    )
