"""`match` and `label`, on made-up customers whose true matches are known."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npsim
from benchmarks.generated import COLUMNS, customers
from benchmarks.matching import f1
from npsim.linking import fields
from npsim.linking.contests import Grouping
from npsim.nn.linear import f1_line, mert, mrr_line

SUPPORT = Path(__file__).parents[1] / "examples/support"
SHOPS = SUPPORT / "customers.csv", SUPPORT / "orders.csv"
SHOP_PAIRS = {(0, 1), (2, 3), (3, 0), (4, 2), (6, 6), (7, 5), (8, 8)}
LEFT, RIGHT, TRUTH = customers(400, seed=5)


def frame(rows):
    return pd.DataFrame(rows, columns=COLUMNS)


def linked(result):
    return {pair[:2] for pair in result.pairs}


def read(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def files(write):
    return write("l.csv", [COLUMNS, *LEFT]), write("r.csv", [COLUMNS, *RIGHT])


def test_with_no_labels_it_finds_the_partners_and_leaves_the_rest():
    result = npsim.match(frame(LEFT), frame(RIGHT))
    assert f1(result.pairs, TRUTH) > 0.98
    assert all(score >= result.threshold for *_, score in result.pairs)
    swapped = npsim.match(frame(RIGHT), frame(LEFT))
    assert len(linked(result) ^ {pair[::-1] for pair in linked(swapped)}) <= 2


def test_tables_with_nothing_in_common_give_no_match(texts):
    assert npsim.match(frame(LEFT[:200]), frame(LEFT[200:])).pairs == []
    assert npsim.match(frame(LEFT), texts[:300]).pairs == []
    assert npsim.match(frame(LEFT)).groups == []


def test_columns_of_other_names_are_paired_by_what_they_hold(run):
    result = npsim.match(*SHOPS)
    assert result.columns == [("company", "billed to"), ("address", "street"), ("phone", "tel")]
    assert linked(result) == SHOP_PAIRS
    assert result.evidence[0]["phone=tel"] == 1 and "phone=tel" not in result.evidence[4]
    done = run("match", *SHOPS, "--json")
    assert "phone=tel (phone)" in done.stderr and "no partner for total" in done.stderr
    first, second, *_ = json.loads(done.stdout)
    assert first["match_id"] == "A-502" and "address=street 0." in first["evidence"]
    assert second["match_id"] is second["score"] is None


def test_named_columns_are_the_only_ones_compared(run):
    by_phone = npsim.match(*SHOPS, column={"Phone": "tel"}, threshold=0.6)
    assert linked(by_phone) == SHOP_PAIRS - {(4, 2), (8, 8)}
    assert (
        "no single column is called 'fax'"
        in run("match", *SHOPS, "--column", "fax=tel", status=1).stderr
    )


@pytest.mark.parametrize(
    ("kind", "a", "same", "near", "far"),
    [
        ("amount", "$1,299.00", "1.299,00 €", "1250", "12.99"),
        ("amount", "0,125", ".125", "0.12", "125"),
        ("date", "2024-08-25", "08/25/2024 10:30", "24.8.24", "2024-05-28"),
        ("text", "Łódź 北京 大学", "LODZ 北京大学", "Lodz", "Paris"),
        ("year", "1999", "1999.0", "2000", "2009"),
        ("phone", "(312) 555-0147", "+1 312.555.0147 ext. 2", None, "312 555 0148"),
        ("code", "02134", "2134", None, "02135"),
        ("text", "Café KX-1032", "CAFE kx1032", "Cafe KX-1033", "Garden hose"),
    ],
)
def test_cells_are_compared_as_what_they_are(kind, a, same, near, far):
    left, right = fields.Field("x", [a]), fields.Field("x", [same, near or far, far, "N/A"])
    assert left.kind == kind or kind == "amount"
    found = fields.Comparison(left, right, kind)(np.zeros(4, int), np.arange(4))
    assert found[0] == pytest.approx(1, abs=1e-5) and found[2] < 0.05 and np.isnan(found[3])
    assert near is None or 0.2 < found[1] < 0.99


@given(st.text("0123456789.,-+' $€()x/²٣", max_size=12))
def test_any_cell_can_be_read_as_any_kind(cell):
    field = fields.Field("x", [cell, "12"])
    for kind in ("text", "amount", "date", "year", "phone", "code"):
        (found,) = fields.Comparison(field, field, kind)(field.value_of[:1], field.value_of[1:])
        assert np.isnan(found) or 0 <= found <= 1


def payments(seed, count=300):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(330, size=count), "D")
    payees = rng.choice("Acme Borel Cutler Dunne Elgar Fenn".split(), count)
    return pd.DataFrame({"date": days, "payee": payees, "total": rng.integers(1000, 9000, count)})


def test_payments_need_more_than_a_date_in_common():
    ledger = payments(0)
    assert len(npsim.match(ledger).pairs) <= 3
    bank = pd.concat([ledger[:150], payments(1, 150)])
    bank = bank.assign(date=bank["date"].dt.strftime("%m/%d/%Y"), total=-bank["total"])
    assert f1(npsim.match(ledger, bank).pairs, {(k, k) for k in range(150)}) > 0.95


def test_a_row_that_holds_only_a_common_value_matches_nothing():
    left = frame(LEFT).assign(city=np.resize(["Boston", "Denver"], 400))
    bare = frame([["", "", "Boston", "", ""]] * 3)
    assert npsim.match(left, pd.concat([bare, left[:200]])).partners[200:] == [None] * 200
    assert npsim.match(pd.concat([left, bare])).groups == []


def test_labels_that_clash_in_one_table_are_survived():
    names = ["Acme Inc", "Acme Incorporated", "Acme Holdings", "Beta"]
    groups = npsim.match(names, labels=[(0, 1, 1), (1, 2, 1), (0, 2, 0)]).groups
    assert groups in ([[0, 1]], [[1, 2]])


def test_labels_survive_a_spreadsheet_but_not_a_sorted_table(here):
    left = frame(LEFT[:50]).assign(city="Boston", country="USA")
    npsim.match(left, left, borderline="sheet.csv")
    with pytest.raises(npsim.NpsimError, match="is not the one that was labelled"):
        npsim.match(left[::-1], left, labels="sheet.csv")
    left["id"] = [f"{k:05}" for k in range(50)]
    labels = pd.DataFrame({"left_id": [14], "right_id": [14], "label": ["no"]})
    assert npsim.match(left, left, labels=labels).partners[14] != 14


def test_two_sittings_lose_no_answer(files):
    sittings = [npsim.label(*files, output="labels.csv") for _ in range(2)]
    for sitting in (sittings[0], sittings[0], sittings[1]):
        sitting.answer(sitting.question(), True)
    assert len(read("labels.csv")) == 3
    assert sittings[0].undo() and len(read("labels.csv")) == 2


def test_one_to_one_unless_many():
    left, right = frame(LEFT[:50] + [LEFT[0]] * 30), frame(LEFT[:50] + [LEFT[0]] * 20)
    partners = npsim.match(left, right).partners
    assert partners == [*range(70), *[None] * 10]
    assert npsim.match(left, right, many=True).partners == [*range(50), *[0] * 30]


def test_one_table_falls_into_groups_and_blank_rows_into_none(run, write):
    rows = [*LEFT, *RIGHT, *[[""] * 5] * 2, LEFT[3]]
    result = npsim.match(frame(rows))
    assert f1(result.pairs, {(a, 400 + b) for a, b in TRUTH} | {(3, 802)}) > 0.97
    assert result.partners[-3:] == [None, None, 3]
    run("match", write("t.csv", [COLUMNS, *rows]), "-o", "out.csv")
    assert (read("out.csv")[-1]["duplicate_of"], read("out.csv")[-1]["score"]) == ("4", "1.0")


def test_one_stray_pair_does_not_chain_two_groups():
    a, b = np.array([(0, 1), (2, 3), (1, 2), (0, 2), (0, 3), (1, 3)]).T
    groups = Grouping(a, b, np.ones(4, int)).groups(np.array([1, 1, 0.8, 0.2, 0.2, 0.2]), 0.7)
    assert groups[0] == groups[1] != groups[2] == groups[3]


def test_labels_teach_which_column_counts_and_a_saved_model_keeps_it(here):
    """Here the same person in another year is another record, which only labels can tell."""

    def tables(seed):
        people = customers(300, seed)[0]
        later = [[*row[:4], str(int(row[4]) + 5 * (k % 2))] for k, row in enumerate(people)]
        return frame(people), frame(later), {(k, k) for k in range(0, 300, 2)}

    left, right, truth = tables(0)
    before = npsim.match(left, right, borderline="sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    pairs = list(zip(sheet["left_id"] - 1, sheet["right_id"] - 1, strict=True))
    assert len(set(pairs)) == len(pairs) == 300
    sheet["label"] = ["Yes" if pair in truth else "n" for pair in pairs[:80]] + [""] * 220
    sheet.to_csv("sheet.csv", sep=";", index=False)
    after = npsim.match(left, right, labels="sheet.csv", save="m.safetensors")
    assert f1(before.pairs, truth) < 0.8 and linked(after) == truth
    assert max(after.weights, key=after.weights.get) == "year" and len(after.checks) >= 5

    left, right, truth = tables(1)
    assert linked(npsim.match(left, right.rename(columns=str.upper), "m.safetensors")) == truth
    with pytest.raises(npsim.NpsimError, match="no column year"):
        npsim.match(left, right.drop(columns="year"), "m.safetensors")
    with pytest.raises(
        npsim.NpsimError, match="line 2: the row .* is not the one that was labelled"
    ):
        npsim.match(left, right, labels="sheet.csv")
    with pytest.raises(npsim.NpsimError, match="holds labels"):
        npsim.match(left, right, borderline="sheet.csv")


def test_a_label_settles_its_own_pair():
    result = npsim.match(*SHOPS, labels=[(0, 1, "no"), (9, 7, True), (2, 3, None)])
    assert linked(result) >= SHOP_PAIRS - {(0, 1)} | {(9, 7)} and (0, 1) not in linked(result)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("C1,A-502,perhaps", "line 2: the label 'perhaps'"),
        ("C99,A-502,yes", "line 2: no row of"),
        ("C1,A-502,yes\nC1,A-502,no", "line 3: this pair has the opposite label"),
    ],
)
def test_a_bad_label_is_refused_by_its_line(run, write, rows, message):
    labels = write("labels.csv", f"left_id,right_id,label\n{rows}\n")
    assert message in run("match", *SHOPS, "--labels", labels, status=1).stderr


def test_label_saves_each_answer_can_undo_and_goes_on(run, files):
    run("label", *files, "-o", "labels.csv", stdin="y\nwhat\nno\nu\ns\nn\n")
    first = read("labels.csv")
    assert [row["label"] for row in first] == ["yes", "", "no"]
    pd.DataFrame(first).assign(note="mine").to_csv("labels.csv", index=False)
    done = run("label", *files, "-o", "labels.csv", stdin="u\ny\nq\ny\n")
    assert "no answer of this sitting" in done.stderr
    rows = read("labels.csv")
    assert rows[:3] == [row | {"note": "mine"} for row in first] and len(rows) == 4
    assert len({(row["left_id"], row["right_id"]) for row in rows}) == 4
    assert "2 yes, 1 no, 1 blank" in run("match", *files, "--labels", "labels.csv").stderr
    assert "also an input" in run("label", *files, "-o", files[0], status=1).stderr


@given(seed=st.integers(0, 10**6))
def test_the_line_searches_are_exact(seed):
    rng = np.random.default_rng(seed)
    z, slope, y = rng.normal(size=(6, 4)), rng.integers(-2, 3, (6, 4)) * 0.7, rng.random(24) < 0.5
    z[0, 0] = np.inf

    def f1_at(step):
        accepted = (z + step * slope).ravel()[1:] > 0
        return 2 * (accepted & y[1:]).sum() / max(accepted.sum() + y[1:].sum(), 1)

    def mrr_at(step):
        return np.mean(1 / (1 + (z + step * slope < 0).sum(axis=1)))

    lines = f1_line(z.ravel()[1:], slope.ravel()[1:], y[1:]), mrr_line(z, slope)
    steps = rng.normal(0, 3, 50)
    for line, measure in zip(lines, (f1_at, mrr_at), strict=True):
        measured = list(map(measure, steps))
        np.testing.assert_allclose(line.values[line.edges.searchsorted(steps)], measured)
        assert measure(line.best_step(-np.inf)) >= max(measured) - 1e-9
        assert line.best_step(0) >= 0


def test_mert_finds_weights_that_part_what_can_be_parted():
    x = np.random.default_rng(0).normal(size=(60, 2))
    y = x @ [1, 3] > 0
    w = mert(np.array([1, 0.1]), np.zeros(2), lambda w, k: f1_line(x @ w, x[:, k], y))
    np.testing.assert_array_equal(x @ w > 0, y)
