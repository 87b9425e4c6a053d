"""Write this release's examples: python tests/stored/make.py FOLDER

The models of format 1's `scores.json` are saved again in the current format. The rest is trained.
"""

import json
import lzma
import shutil
import sys
from pathlib import Path

import npsim

TEXTS = ["where is my par\u00adcel", "10⁶ cells", "రైలు ఆలస్యమైంది", "Große Straße", "cancel it"]
FIRST = Path(__file__).with_name("format-1")


def save_again(folder):
    shutil.copy(FIRST / "scores.json", folder)
    for path in FIRST.glob("*.model"):
        npsim.load(path).save(folder / path.name)
    model, path = FIRST / "residual.model", folder / "corpus.index"
    npsim.index(FIRST / "corpus.index", model).save(path)
    npsim.index([{"id": "B", "text": "where is my parcel"}], model, update=path)


def save_with_the_default_tokeniser(folder):
    vectors = npsim.load("mean").vectors
    narrow = vectors._replace(table=vectors.table[:, :2].copy())
    model = npsim.train(vectors=narrow, encoder="residual", head="manhattan", hidden=2, epochs=1)
    path = folder / "wordpieces.model.xz"
    model.save(path)
    path.write_bytes(lzma.compress(path.read_bytes()))
    expected = {}
    for name, owner in (("wordpieces.index", model), ("untrained.index", None)):
        index = npsim.index(TEXTS, owner, output=folder / name)
        queries = (f"{text} now" for text in TEXTS)
        expected[name] = {q: {hit.text: hit.score for hit in index.search(q)} for q in queries}
    (folder / "wordpieces.json").write_text(json.dumps(expected, indent=1) + "\n")


def save_what_the_jobs_learn(folder):
    """One small model holds both categories and a rule for matching."""
    support = Path(__file__).parents[2] / "examples/support"
    path = folder / "jobs.model"
    sorter = npsim.train(support / "sorted.csv", from_model=FIRST / "residual.model")
    tables = support / "customers.csv", support / "orders.csv"
    matches = npsim.match(*tables, sorter, labels=support / "labels.csv", save=path)
    verdicts = list(npsim.classify(TEXTS, sorter, threshold=0).rows())
    expected = {"pairs": matches.pairs, "verdicts": verdicts}
    (folder / "jobs.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    if folder.resolve() != FIRST.resolve():
        save_again(folder)
        save_what_the_jobs_learn(folder)
    save_with_the_default_tokeniser(folder)
