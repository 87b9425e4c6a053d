"""How well and how fast `match` links records: python -m benchmarks.matching [JOB ...]"""

import csv
import itertools
import sys
import tempfile
from pathlib import Path

import pandas as pd

import npsim
from benchmarks import generated
from benchmarks.accuracy import row
from benchmarks.harness import process, race, report
from benchmarks.no_labels import table
from npsim.data.downloads import fetch

SETS = ("abt-buy", "dblp-acm", "walmart-amazon", "chicago")
LABELS = 200


def files_and_truth(name):
    """In these files a row's id is its number from 0."""
    if name != "chicago":
        links = table(f"records/{name}/matches.csv")
        files = [fetch(f"records/{name}/{side}.csv") for side in name.split("-")]
        return files, {tuple(map(int, link.values())) for link in links}
    groups = {}
    for site in table("records/chicago/groups.csv"):
        groups.setdefault(site["True Id"], []).append(int(site["Id"]))
    pairs = {pair for rows in groups.values() for pair in itertools.combinations(sorted(rows), 2)}
    return [fetch("records/chicago/sites.csv")], pairs


def f1(found, truth):
    found = {(left, right) for left, right, *_ in found}
    return 2 * len(found & truth) / (len(found) + len(truth))


def from_a_sheet(files, truth, folder):
    npsim.match(*files, borderline=folder / "sheet.csv")
    pairs = pd.read_csv(folder / "sheet.csv")[["left_id", "right_id"]].values[:LABELS].tolist()
    return [(left, right, (left, right) in truth) for left, right in pairs]


def from_the_terminal(files, truth, folder):
    labelling = npsim.label(*files, output=folder / "labels.csv")
    for _ in range(LABELS):
        question = labelling.question()
        labelling.answer(question, question.pair in truth)
    return folder / "labels.csv"


def quality():
    row("", "no labels", "--borderline", "label")
    for name in SETS:
        files, truth = files_and_truth(name)
        with tempfile.TemporaryDirectory() as folder:
            labels = [way(files, truth, Path(folder)) for way in (from_a_sheet, from_the_terminal)]
            results = [npsim.match(*files, labels=each) for each in (None, *labels)]
        row(name, *(f"{f1(result.pairs, truth):.3f}" for result in results))


def splink(left, right):
    """Comparisons and blocking rules made by hand for these tables, and weights by its own EM."""
    import splink.comparison_library as compare
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    def prepared(frame):
        title = frame["title"].str.lower()
        return frame.assign(
            title=title,
            words=title.str.findall(r"\w+"),
            brand=frame["brand"].str.lower(),
            modelno=frame["modelno"].str.lower().str.replace(r"\W", "", regex=True),
        )

    by_code, by_brand = block_on("modelno"), block_on("brand")
    settings = SettingsCreator(
        link_type="link_only",
        unique_id_column_name="id",
        blocking_rules_to_generate_predictions=[by_code, by_brand],
        comparisons=[
            compare.ArrayIntersectAtSizes("words", [9, 7, 5, 3]),
            compare.JaroWinklerAtThresholds("modelno", [0.95, 0.85]),
            compare.ExactMatch("brand").configure(term_frequency_adjustments=True),
            compare.CustomComparison(
                [
                    {"sql_condition": "price_l IS NULL OR price_r IS NULL", "is_null_level": True},
                    {"sql_condition": "abs(price_l - price_r) < 0.25 * greatest(price_l, price_r)"},
                    {"sql_condition": "ELSE"},
                ],
                "price",
            ),
        ],
    )
    database = DuckDBAPI()
    tables = [
        database.register(prepared(frame), dataset_display_name=name)
        for name, frame in (("a", left), ("b", right))
    ]
    linker = Linker(tables, settings, log_level="ERROR")
    linker.training.estimate_probability_two_random_records_match([by_code], recall=0.7)
    linker.training.estimate_u_using_random_sampling(max_pairs=1e6, seed=0)
    linker.training.estimate_parameters_using_expectation_maximisation(by_code)
    found = linker.inference.predict(threshold_match_probability=0.01).as_pandas_dataframe()
    return found[["id_l", "id_r", "match_weight"]].itertuples(index=False)


def string_grouper(left, right):
    from string_grouper import match_strings

    texts = (
        frame["title"].fillna("") + " " + frame["modelno"].fillna("") for frame in (left, right)
    )
    found = match_strings(*texts, min_similarity=0.3, max_n_matches=5)
    return found[["left_index", "right_index", "similarity"]].itertuples(index=False)


def at_its_best(scored, truth):
    """One to one, at the threshold that the true matches show to be best, which flatters a peer."""
    lefts, rights, best, hits = set(), set(), 0, 0
    for left, right, _ in sorted(scored, key=lambda pair: -pair[2]):
        if left not in lefts and right not in rights:
            lefts.add(left)
            rights.add(right)
            hits += (left, right) in truth
            best = max(best, 2 * hits / (len(lefts) + len(truth)))
    return best


def _ways(**options):
    files, truth = files_and_truth("walmart-amazon")
    frames = [pd.read_csv(file) for file in files]
    return truth, {
        "npsim": lambda: npsim.match(*frames, **options).pairs,
        "Splink": lambda: list(splink(*frames)),
        "string_grouper": lambda: list(string_grouper(*frames)),
    }


def peers():
    truth, ways = _ways(threshold=0)
    row("Walmart-Amazon", "F1 at its best threshold")
    for name, way in ways.items():
        row(name, f"{at_its_best(way(), truth):.3f}")


def timed():
    report("match, Walmart-Amazon", race(_ways()[1], rounds=3))
    large()


def large():
    for count in (10_000, 100_000):
        *tables, truth = generated.customers(count)
        with tempfile.TemporaryDirectory() as folder:
            for name, rows in zip(("left.csv", "right.csv"), tables, strict=True):
                with open(Path(folder, name), "w", newline="") as file:
                    csv.writer(file).writerows([generated.COLUMNS, *rows])
            command = "-m npsim match left.csv right.csv -o out.csv".split()
            seconds, peak = min(process(*command, cwd=folder) for _ in range(2))
            partners = pd.read_csv(Path(folder, "out.csv"))["match_id"].dropna() - 1
        found = f"{seconds:.1f} s, {peak:,.0f} MB, F1 {f1(partners.items(), truth):.3f}"
        row(f"`match`, two generated tables of {count:,} rows", "", found)


if __name__ == "__main__":
    for job in sys.argv[1:] or ["quality", "peers"]:
        globals()[job]()
