"""What npsim only carries comes out as it went in, and no output destroys a user's work."""

import csv
import datetime
import decimal
import gzip
import io
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from click.testing import CliRunner
from hypothesis import event, given, settings
from hypothesis import strategies as st

import npsim
from npsim.cli import main
from npsim.tables import contents
from npsim.tables.layout import Layout
from npsim.tables.pairs import read_pairs


def read_csv(path, **options):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file, **options))


TRICKY = ["id", "text", "Label", "=1+1", "@SUM(A1)", "-5", " x ", "007", 'a "b"', "a,b;c|d", "€5"]
TRICKY += ["two\nlines", "lone\rreturn", "tab\there", "", "where is my parcel", "Привет"]
CELL = st.sampled_from(TRICKY) | st.text(st.characters(codec="utf-8"), max_size=12)


@st.composite
def tables(draw):
    width = draw(st.integers(1, 6))
    header = draw(st.permutations(["text", "note", "city", "owner", "size", "tag"][:width]))
    rows = draw(st.lists(st.lists(CELL, min_size=width, max_size=width), max_size=6))
    return [header, *rows, ["the last row is filled"] * width]


def saved(rows, suffix, separator, encoding):
    content = io.BytesIO()
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(records), content)
    elif suffix == "xlsx":
        with xlsxwriter.Workbook(content) as book:
            sheet = book.add_worksheet()
            for (y, x), cell in np.ndenumerate(np.array(rows, object)):
                sheet.write_string(y, x, cell)
    elif suffix.startswith("json"):
        lines = [records] if suffix == "json" else records
        content.write("\n".join(map(json.dumps, lines)).encode())
    else:
        text = io.StringIO()
        csv.writer(text, delimiter="\t" if suffix == "tsv" else separator).writerows(rows)
        content.write(text.getvalue().encode(encoding))
    return content.getvalue()


@settings(max_examples=300)
@given(
    rows=tables(),
    suffix=st.sampled_from(["csv", "csv", "tsv", "jsonl", "json", "xlsx", "parquet"]),
    separator=st.sampled_from(",;|\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    output=st.sampled_from([("out.csv", ","), ("out.tsv", "\t")]),
)
def test_every_cell_comes_back(rows, suffix, separator, encoding, output, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    source, target = folder / f"in.{suffix}", folder / output[0]
    source.write_bytes(saved(rows, suffix, separator, encoding))
    arguments = ["dedupe", str(source), "--no-escape", "-o", str(target)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    event(f"status {result.exit_code}")
    if result.exit_code:
        assert re.search(r"--[a-z]+", result.stderr.splitlines()[-1])
    else:
        assert [row[:-3] for row in read_csv(target, delimiter=output[1])] == rows


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8", "It cost 5 €"),
        ("cp1252", "Où est passé mon colis, déjà payé ?"),
        ("cp1251", "Когда придёт мой заказ из магазина"),
        ("cp932", "荷物はいつ届きますか、教えてください"),
    ],
)
def test_an_encoding_is_found(encoding, text, write):
    table = npsim.dedupe(write("t.csv", f'id,text\n1,"{text}"\n'.encode(encoding))).table
    assert next(table.rows())[1] == text


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        (
            "a.csv",
            "ref,kind,details\nA1,Query,it is late\nA2,Text,Message\n",
            ["it is late", "Message"],
        ),
        (
            "a.csv",
            "shop,review\nThe Old Mill Bakery,good\nSeaview Cycle Repairs,good\n",
            ["good"] * 2,
        ),
        ("a.txt", "10:01,5 disk full\n10:02,7 disk ok\n", ["10:01,5 disk full", "10:02,7 disk ok"]),
        (
            "a.csv",
            "it is lost\nit is late\n\nFeedback\nit is slow\n",
            ["it is lost", "it is late", "", "Feedback", "it is slow"],
        ),
        (
            "a.csv",
            "my card is lost\nhi,where is it\nok,it crashed\n",
            ["my card is lost", "hi,where is it", "ok,it crashed"],
        ),
        ("a.csv", 'id, text\n1, "it is lost, help"\n', ["it is lost, help"]),
        ("a.txt", "name\ttext\nAnn\tit is lost\n", ["it is lost"]),
        ("a.json", '{"text": "red bus", "tags": ["a", "b"]}', ["red bus"]),
        ("a.txt", "one\n\nthree\n", ["one", "", "three"]),
        ("a.json", '{"count": 1, "items": [{"text": "red bus"}]}', ["red bus"]),
    ],
)
def test_vectors_line_up_with_the_rows(name, content, texts, write):
    npsim.embed(write(name, content), output="v.npy")
    np.testing.assert_allclose(np.load("v.npy"), npsim.load().encode(texts), atol=1e-6)


def test_a_row_number_cannot_be_taken_for_an_id(write):
    table = npsim.dedupe(write("t.csv", "id,text\n2,red bus\n1,a van\n1,red bus\n")).table
    assert list(table.rows())[2][2] == "row 1"


def test_only_formulas_are_escaped(run, write):
    formulas = ["=A1", "+SUM(A1:A3)", "@cmd|'/c calc'!A1", "-2+3", " =1"]
    texts = ["+44 20 7946 0000", "-12.5", "@ann thanks", "- first point", "'quoted"]
    write("t.csv", [["text"], *zip(formulas + texts)])
    assert "formulas: 5." in run("dedupe", "t.csv", "-o", "out.csv").stderr
    assert [row[0] for row in read_csv("out.csv")[1:]] == [f"'{f}" for f in formulas] + texts
    assert "\n=A1\t" in run("dedupe", "t.csv").stdout


def test_a_sheet_s_cells_keep_their_type_and_display(here):
    book = openpyxl.Workbook()
    book.active.append(["text", "zip", "share", "at", "found"])
    book.active.append(["red bus", 501, 0.25, datetime.time(8, 15), "#N/A"])
    book.active["B2"].number_format, book.active["C2"].number_format = "00000", "0.0%"
    book.save("t.xlsx")
    npsim.dedupe("t.xlsx", output="out.xlsx")
    before, after = (
        [(cell.value, cell.number_format) for cell in sheet[2][:5]]
        for sheet in (
            openpyxl.load_workbook(n, data_only=True).active for n in ("t.xlsx", "out.xlsx")
        )
    )
    assert after == before


def test_a_sheet_s_layout_is_read_as_it_shows(here):
    book, times = openpyxl.Workbook(), [datetime.datetime(2024, 5, 1, hour) for hour in (0, 9)]
    for row in (["says", "team", "at"], ["red bus", "north", times[0]], ["a van", None, times[1]]):
        book.active.append([None, *row])
    book.active.merge_cells("C2:C3")
    book.create_sheet("lists").append(["north"])
    book["lists"].sheet_state = "veryHidden"
    book.save("t.xlsx")
    assert npsim.index("t.xlsx", text_column=2).texts == ["red bus", "a van"]
    npsim.dedupe("t.xlsx", text_column=2, output="out.parquet")
    out = pq.read_table("out.parquet").to_pydict()
    assert (out["team"], out["at"]) == (["north"] * 2, times)


def test_parquet_keeps_its_schema_and_values(here):
    table = pa.table(
        {
            "text": pa.array([b"red bus", b"Red bus"]),
            "small": pa.array([1, None], pa.int8()),
            "price": pa.array([decimal.Decimal("1.10")] * 2),
            "at": pa.array([1, 10**18 + 1], pa.timestamp("ns", "UTC")),
            "kind": pa.array(["b", "a"]).dictionary_encode(),
            "tags": pa.array([[1.5], None], pa.list_(pa.float32())),
        }
    )
    pq.write_table(table, "t.parquet")
    assert npsim.index("t.parquet").texts == ["red bus", "Red bus"]
    npsim.dedupe("t.parquet", output="out.parquet")
    assert pq.read_table("out.parquet", columns=table.schema.names) == pq.read_table("t.parquet")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv", "jsonl"])
def test_what_only_json_can_hold_is_still_written(suffix, write):
    npsim.dedupe(write("t.jsonl", '{"text": "hi \\ud83d", "more": {}}\n'), output=f"out.{suffix}")
    assert npsim.index(f"out.{suffix}").texts[0].startswith("hi ")


def test_minus_one_is_not_taken_for_a_grade():
    with pytest.raises(npsim.NpsimError, match="row 3.*not labelled"):
        read_pairs([("a", "b", label) for label in (1, 0, -1, 1)], Layout())


@pytest.mark.parametrize(
    "command",
    [
        "explain a b -m m.html -o m.html",
        "train p.csv --from m.html -o m.html",
        "train p.csv --dev q.csv -o q.csv",
        "tune p.csv -o ./p.csv",
        "score --pairs p.csv -o link.csv",
        "search a --corpus p.csv -o p.csv",
        "index p.csv -o p.csv",
        "dedupe q.csv --against p.csv --borderline p.csv",
        "reproduce r.json -o r.html",
    ],
)
def test_no_command_writes_over_an_input(command, run, write, here):
    for name in ("m.html", "p.csv", "q.csv", "r.json"):
        write(name, "precious")
    Path("link.csv").symlink_to("p.csv")
    assert "also an input" in run(*command.split(), status=1).stderr
    assert {path.read_text() for path in here.iterdir()} == {"precious"}


def test_labels_that_were_filled_in_are_not_written_over(run, write):
    command = (
        "dedupe",
        write("t.txt", "order 12 is late\norder 21 is late\n"),
        "--borderline",
        "b.csv",
    )
    run(*command)
    run(*command)  # No label has been filled in yet.
    rows = read_csv("b.csv")
    rows[1][4] = "no"
    write("b.csv", rows)
    assert "holds labels" in run(*command, status=1).stderr and read_csv("b.csv") == rows


def test_labels_in_a_carried_column_count_as_filled_in_only_if_the_input_lacks_them(run, write):
    command = "dedupe", write("t.csv", "id,text,label\n1,red bus,yes\n2,a van,\n"), "-o", "out.csv"
    run(*command)
    run(*command)
    write("out.csv", "id,text,label\n1,red bus,yes\n2,a van,no\n")
    assert "holds labels" in run(*command, status=1).stderr


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("t.tsv", 'id\ttext\tnote\n1\t"Hello\n2\tplain\tx\n3\tsize 5"\ty\n', "--separator"),
        (
            "t.csv",
            "id,subject,problem description\n1,Help,it is lost\n2,Help,it is late\n",
            "--text-column",
        ),
    ],
)
def test_rows_are_not_lost_to_a_guess(name, content, option, run, write):
    assert option in run("dedupe", write(name, content), status=1).stderr


def test_a_line_past_the_limit_is_refused_before_it_is_all_in_memory(write):
    write("t.txt.gz", gzip.compress(b"x" * (contents.MAX_LINE + 10), 1))
    with pytest.raises(npsim.NpsimError, match="line 1: over the limit"):
        npsim.dedupe("t.txt.gz")
