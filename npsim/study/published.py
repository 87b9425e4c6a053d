"""What the papers report.

Espinosa, "An Empirical Study on End-to-End Sentence Modelling"; Mueller and Thyagarajan 2016;
Mitchell and Lapata 2010; Blacoe and Lapata 2012; Tai et al. 2015; Johnson et al. 2017; Gimpel 2012.
"""

from typing import Any

EXPERIMENTS = (
    "study",
    "presets",
    "encoders",
    "depth",
    "composition",
    "malstm",
    "trees",
    "translation",
    "parsing",
)
DATA = ("sick", "pit", "sts16")

# Test Pearson on each of DATA, by model and by the kind of vectors.
PEARSON: dict[tuple[str, str], tuple[float, ...]] = {
    ("baseline", ""): (0.5675, 0.4001, 0.4757),
    ("LSTM", "GloVe"): (0.7430, 0.1187, 0.3768),
    ("LSTM", "word2vec"): (0.7355, 0.0581, 0.2592),
    ("LSTM", "char"): (0.3487, 0.0086, 0.1067),
    ("sum", "GloVe"): (0.4903, 0.1263, 0.5052),
    ("sum", "word2vec"): (0.5099, 0.0845, 0.4865),
    ("sum", "char"): (0.0178, 0.0, -0.01),
    ("malstm", "word2vec"): (0.8822,),
}
VOCABULARY = (2423, 15156, 18061)
UNKNOWN = {"word2vec": (0.014, 0.165, 0.111), "GloVe": (0.011, 0.096, 0.073)}

# The data set, two texts, the label, and the scores of the GloVe sum and LSTM.
EXAMPLES: tuple[Any, ...] = (
    (
        "sick",
        "A person is scrubbing a zucchini",
        "The woman is cutting cooked octopus",
        0.046,
        0.523,
        0.694,
    ),
    ("sts16", "What kind of socket is this ?", "What kind of bug is this ?", 0.0, 0.668, 0.778),
    ("sts16", "You should do it", "You should never do it", 0.2, 0.818, 0.9),
    (
        "pit",
        "That s what were watching in Europe",
        "If only England was in Europe",
        0.0,
        0.566,
        0.519,
    ),
)
ORGANISERS = {
    "STS 2016, token-presence cosine, Pearson": 0.51334,
    "PIT, logistic baseline, Pearson": 0.5111,
    "PIT, logistic baseline, F1": 0.5890,
}

# Spearman with individual ratings for adjective-noun, noun-noun and verb-object phrases.
COMPOSITION = {
    "additive": (0.36, 0.39, 0.30),
    "Kintsch": (0.32, 0.22, 0.29),
    "multiplicative": (0.46, 0.49, 0.37),
    "tensor product": (0.41, 0.36, 0.33),
    "circular convolution": (0.09, 0.05, 0.10),
    "weighted additive": (0.44, 0.41, 0.34),
    "dilation": (0.44, 0.41, 0.38),
    "head only": (0.43, 0.17, 0.24),
    "target unit": (0.43, 0.34, 0.29),
    "autoencoder": (0.31, 0.30, 0.28),  # This one is Blacoe and Lapata's.
}
ON_LEARNED_VECTORS = {
    "additive": (0.28, 0.26, 0.24),
    "multiplicative": (0.26, 0.22, 0.18),
    "autoencoder": (0.19, 0.24, 0.28),
}

TREES = {"dependency": 0.8676, "constituency": 0.858}  # This is Pearson on SICK.
# These are BLEU, on other languages and with far larger systems.
TUNING = {"MERT": 35.9, "fear": 34.9, "hope": 35.2, "hope-fear": 35.7}
ROUTES = {"zero-shot": "21.6 and 24.8", "through English": "30.9"}


def on(data: str, figures: tuple[float, ...]) -> float | None:
    return dict(zip(DATA, figures, strict=False)).get(data)
