"""Self-contained HTML pages."""

import base64
import html
from collections.abc import Iterable, Sequence
from typing import Any

from npsim.reports.figures import render

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 76rem;
       margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae1; }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #e4e7ec;
         text-align: left; vertical-align: top; }
th { background: #f3f5f8; }
img { max-width: 100%; }
summary { cursor: pointer; }
.wide { overflow-x: auto; }
.note { color: #566170; font-size: .9rem; }
.word { display: inline-block; padding: .2rem .5rem; margin: .15rem 0;
        border: 2px solid transparent; border-radius: .4rem;
        font-size: 1.2rem; text-align: center; }
.word small { display: block; font-size: .7rem; }
.alone { border: 2px dashed #b3261e; }
"""


def page(title: str, body: str) -> str:
    """`body` is HTML: its caller escapes any text that a user wrote."""
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{html.escape(title)}</title>\n<style>{STYLE}</style>\n{body}\n</html>\n"
    )


def heading(text: str) -> str:
    return f"<h2>{html.escape(text)}</h2>"


def paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{html.escape(text)}</p>'


def image(figure: Any, description: str) -> str:
    content = base64.b64encode(render(figure)).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{content}">'


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = (html.escape(str(cell)) for cell in cells)
        unbroken = (text.replace(" ", "\xa0") if len(text) <= 24 else text for text in texts)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in unbroken) + "</tr>"

    lines = [line("th", columns), *(line("td", row) for row in rows)]
    return '<div class="wide"><table>\n' + "\n".join(lines) + "\n</table></div>"
