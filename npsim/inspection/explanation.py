"""`npsim.explain`: which words drove a score, and which have a partner in the other text."""

import html
from dataclasses import dataclass

import numpy as np

from npsim.inspection.one_pair import forward_and_backward
from npsim.model.builtin import as_model
from npsim.model.model import Model
from npsim.nn.arrays import Floats, Texts
from npsim.nn.matching import best_partners, check_alignable
from npsim.nn.ops import gather_backward, unit_forward
from npsim.reports.pages import page
from npsim.runtime.files import PathLike, write_bytes
from npsim.tables.overwriting import writes

PARTNER_COSINE = 0.4  # below this, a word's best match in the other text is no partner


@dataclass(frozen=True)
class Word:
    text: str
    importance: float  # the words of both texts sum to 1
    partner: int | None  # its place among the other text's words
    similarity: float  # the cosine with its best match
    known: bool = True  # False if the vectors lack it


@dataclass(frozen=True)
class Explanation:
    score: float
    a: list[Word]
    b: list[Word]

    def sides(self) -> list[tuple[list[Word], list[Word]]]:
        return [(self.a, self.b), (self.b, self.a)]

    @property
    def aligned(self) -> list[tuple[str, str]]:
        """Each pair of partners once, a's word first."""
        links = {(k, word.partner) for k, word in enumerate(self.a) if word.partner is not None}
        links |= {(word.partner, k) for k, word in enumerate(self.b) if word.partner is not None}
        return [(self.a[j].text, self.b[k].text) for j, k in sorted(links)]

    @property
    def unmatched(self) -> tuple[list[str], ...]:
        return tuple(
            [word.text for word in side if word.partner is None] for side in (self.a, self.b)
        )

    def html(self) -> str:
        largest = max((word.importance for word in self.a + self.b), default=0) or 1
        body = [f"<h1>Score {self.score:.3f}</h1>"]
        for side in (self.a, self.b):
            spans = [
                f'<span class="word{" alone" * (word.partner is None)}" '
                'style="background:rgba(255,170,40,'
                f'{word.importance / largest:.2f})">{html.escape(word.text)}'
                f"<small>{word.importance:.0%}</small></span>"
                for word in side
            ]
            body.append(f"<p>{' '.join(spans)}</p>")
        body.append(
            '<p class="note">Shading shows how strongly the score depends on a word. A dashed '
            "border marks a word with no partner in the other text.</p>"
        )
        links = "".join(f"<tr><td>{html.escape(a)}<td>{html.escape(b)}" for a, b in self.aligned)
        body.append(
            f"<h2>Aligned words</h2><table><tr><th>First text<th>Second text{links}</table>"
        )
        return page("npsim explain", "\n".join(body))

    def save(self, path: PathLike) -> None:
        write_bytes(path, self.html().encode())


@writes("output")
def explain(
    a: str, b: str, model: Model | PathLike | None = None, output: PathLike | None = None
) -> Explanation:
    """A word's importance is gradient times input: how fast the score moves as the word fades."""
    model = as_model(model)
    tokenizer, score = model.vectors.tokenizer, model.score(a, b)
    words_a, words_b = tokenizer.words(a), tokenizer.words(b)
    words, split = words_a + words_b, len(words_a)
    importance, similarity = np.zeros(len(words)), np.zeros(len(words))
    partners = np.zeros(len(words), int)
    spelt = [tokenizer.normalizer.lower(word) if tokenizer.lower else word for word in words]
    if words_a and words_b:
        texts = model.tokenize([a, b])
        check_alignable(*texts.tokens.lengths)
        owners = np.append(tokenizer.word_of_each_token(a), split + tokenizer.word_of_each_token(b))
        np.add.at(importance, owners, _token_importance(model, texts))
        importance = abs(importance)
        importance /= importance.sum() or 1
        x = model.ensemble.members[0].table[texts.tokens.values]
        u = unit_forward(gather_backward(x, owners, len(words)))[0]  # This sums by word.
        _, partners, _ = best_partners(u, np.array([0, split, len(words)]), np.arange(2))
        similarity = (u * u[partners]).sum(axis=1)

    unknown, found = set(model.vectors.tokenizer.unknown_among(spelt)), []
    for k, (word, partner) in enumerate(zip(words, partners.tolist(), strict=True)):
        alike = similarity[k] >= PARTNER_COSINE and (
            spelt[k] not in unknown or spelt[k] == spelt[partner]
        )
        place = (partner - split if k < split else partner) if alike else None
        found.append(
            Word(word, float(importance[k]), place, float(similarity[k]), spelt[k] not in unknown)
        )
    explanation = Explanation(score, found[:split], found[split:])
    if output:
        explanation.save(output)
    return explanation


def _token_importance(model: Model, texts: Texts) -> Floats:
    """Gradient times input for each token, summed over the members."""
    total = np.zeros(len(texts.tokens.values))
    for member in model.ensemble.members:
        x = member.table[texts.tokens.values]
        _, dx = forward_and_backward(member.network.copy(), x, texts)
        total += (dx * x).sum(axis=1)
    return total
