"""How well `search` ranks: python -m benchmarks.searching [dev]"""

import sys

import numpy as np

import npsim
from benchmarks.accuracy import row
from benchmarks.distilling import intents
from benchmarks.no_labels import table
from npsim.data.downloads import fetch
from npsim.indexing.hits import RANKINGS


def scifact(is_dev):
    """nDCG@10"""
    claims = table(f"scifact/claims-{'train' if is_dev else 'test'}.csv")
    index = npsim.index(fetch("scifact/corpus.csv.gz"), text_column=["title", "abstract"])
    gains = 1 / np.log2(np.arange(2, 12))

    def ndcg(hits, claim):
        cited = claim["relevant_ids"].split()
        found = sum(gain for gain, hit in zip(gains, hits, strict=False) if hit.id in cited)
        return found / gains[: len(cited)].sum()

    for rank in RANKINGS:
        found = index.search([claim["claim"] for claim in claims], rank=rank)
        yield np.mean(list(map(ndcg, found, claims, strict=True)))


def hadoop(is_dev):
    """Recall@10 of a report's duplicate. Dev is the half whose older report has an even row."""
    index = npsim.index(fetch("bugs/hadoop/reports.csv.gz"), text_column=["Summary", "Description"])
    place = {id: k for k, id in enumerate(index.ids)}
    links = [
        (place[link["Issue id"]], {place[id] for id in named if id in place})
        for link in table("bugs/hadoop/duplicates.csv")
        if (named := link["Duplicate id"].replace(",", " ").split())
    ]
    links = [(own, others) for own, others in links if not (is_dev and min(own, *others) % 2)]
    for rank in RANKINGS:
        found = index.search(None, rank=rank, skip_self=True)
        yield np.mean([any(hit.row in others for hit in found[own]) for own, others in links])


def banking77(is_dev):
    """How often the nearest training ticket has the right category."""
    known, categories = intents("banking77", "train")
    asked, answers = (known, categories) if is_dev else intents("banking77", "test")
    index = npsim.index(known)
    for rank in RANKINGS:
        found = index.search(asked, 1, rank=rank, skip_self=is_dev)
        given = [categories[hits[0].row] if hits else None for hits in found]
        yield np.mean(answers == given)


if __name__ == "__main__":
    row("", *RANKINGS)
    for job in (scifact, hadoop, banking77):
        row(job.__name__, *(f"{score:.3f}" for score in job(sys.argv[1:] == ["dev"])))
