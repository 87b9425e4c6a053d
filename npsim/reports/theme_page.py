"""The page of `cluster --report`: a map of the texts, and a card for each theme."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from npsim.nn.arrays import Floats, Ints
from npsim.reports.pages import page

MOST_DOTS = 2500
WIDTH, HEIGHT, MARGIN = 1200, 760, 40
LETTER_WIDTH, LINE_HEIGHT = 7.5, 22
LONGEST_TEXT = 300

STYLE = """<style>
svg { width: 100%; border: 1px solid #d5dae1; border-radius: .4rem; }
svg circle { opacity: .75; }
svg a:hover circle { opacity: 1; stroke: #1c2430; }
svg text { font-size: 13px; font-weight: 600; text-anchor: middle; pointer-events: none;
           fill: #1c2430; stroke: #fff; stroke-width: 3px; paint-order: stroke; }
.themes { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); }
.theme { border: 1px solid #d5dae1; border-left-width: .4rem; border-radius: .4rem;
         padding: .6rem .9rem; overflow-wrap: anywhere; }
.theme:target { outline: 2px solid #1c2430; }
.theme h3, .theme p { margin: 0; }
.theme ul { margin: .4rem 0 0; padding-left: 1.1rem; font-size: .9rem; }
</style>"""


def theme_page(
    name: str, themes: Sequence[Any], texts: list[str], labels: Ints, points: Floats
) -> str:
    """`texts` are a sample in random order, with their themes' numbers and their vectors."""
    total = sum(theme.size for theme in themes)
    shown = min(len(texts), MOST_DOTS)
    drawing = _map(themes, texts[:shown], labels[:shown], _places(points[:shown]))
    cards = "\n".join(_card(theme, total) for theme in themes)
    title = f"Themes in {name}"
    return page(
        title,
        f"{STYLE}\n<h1>{escape(title)}</h1>\n"
        f"<p>{total:,} texts fall into {len(themes):,} themes. The map shows {shown:,} of them, "
        "with similar texts near each other. Point at a dot to read it, or click it to see its "
        "theme.</p>\n"
        f'{drawing}\n<p class="note">Only nearness has a meaning on this map. The axes, and the '
        "distances between far groups, have none.</p>\n"
        f'<h2>The themes, largest first</h2>\n<div class="themes">\n{cards}\n</div>',
    )


def _places(points: Floats) -> Floats:
    """t-SNE keeps neighbours together.  -> (N, 2), in the map's own units"""
    from sklearn.manifold import TSNE

    flat = points[:, :2]
    if len(points) > 3:
        perplexity = min(30, (len(points) - 1) / 3)
        flat = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(points)
    spans = np.ptp(flat, axis=0).clip(1e-9)
    return MARGIN + (flat - flat.min(axis=0)) / spans * (np.array([WIDTH, HEIGHT]) - 2 * MARGIN)


def _map(themes: Sequence[Any], texts: list[str], labels: Ints, places: Floats) -> str:
    radius = 4 if len(texts) > 300 else 7
    groups, names = [], []
    taken: list[tuple[float, float, float]] = []  # Each name has a middle and half a width.
    for theme in themes:
        rows = np.flatnonzero(labels == theme.number)
        if not len(rows):
            continue
        dots = "".join(
            f'<circle cx="{places[row, 0]:.0f}" cy="{places[row, 1]:.0f}" r="{radius}">'
            f"<title>{_short(texts[row])}\n({escape(theme.name)})</title></circle>"
            for row in rows
        )
        groups.append(f'<a href="#theme-{theme.number}" fill="{_colour(theme.number)}">{dots}</a>')

        # A larger theme comes first, and a name that would cover another is left out.
        words = ", ".join(theme.name.split(", ")[:2])[:40]
        half = len(words) * LETTER_WIDTH / 2
        x, y = np.median(places[rows], axis=0)
        x = np.clip(x, half, WIDTH - half)
        if all(abs(x - a) > half + other or abs(y - b) > LINE_HEIGHT for a, b, other in taken):
            taken.append((x, y, half))
            names.append(f'<text x="{x:.0f}" y="{y - 2 * radius:.0f}">{escape(words)}</text>')
    opening = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" aria-label="A map of the texts">'
    return "\n".join([opening, *groups, *names, "</svg>"])


def _card(theme: Any, total: int) -> str:
    typical = "".join(f"<li>{_short(text)}</li>" for text in theme.typical)
    return (
        f'<section class="theme" id="theme-{theme.number}" '
        f'style="border-left-color: {_colour(theme.number)}"><h3>{escape(theme.name)}</h3>'
        f'<p class="note">Cluster {theme.number}: {theme.size:,} of the texts, or '
        f"{theme.size / total:.1%}</p><ul>{typical}</ul></section>"
    )


def _colour(number: int) -> str:
    """Steps of the golden angle keep the hues of any few themes far apart."""
    return f"hsl({number * 137.5 % 360:.0f} 65% {(42, 58, 50)[number % 3]}%)"


def _short(text: str) -> str:
    return escape(text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…")
