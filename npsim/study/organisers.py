"""The shared tasks' own baselines under npsim's evaluation code, which must agree with theirs."""

import numpy as np

from npsim.data.benchmarks import fields, load_pairs
from npsim.jobs.evaluation import term_frequency_cosine
from npsim.model.metrics import grouped_pearson, pearson, yes_no
from npsim.study.published import ORGANISERS


def organisers_figures() -> dict[str, float]:
    sts, pit = load_pairs("sts16", "test"), load_pairs("pit", "test")
    presence = term_frequency_cosine(sts.a, sts.b, lambda text: set(text.split()))
    said, scores = np.array(fields("pit2015/systemoutputs/PIT2015_BASELINE_02_LG.output")).T
    clear = pit.values != 3  # the organisers leave debatable pairs out of F1
    figures = (
        grouped_pearson(presence, sts.labels, sts.groups),
        pearson(scores.astype(float), pit.labels),
        yes_no(said[clear] == "true", pit.same[clear])["f1"],
    )
    return dict(zip(ORGANISERS, figures, strict=True))
