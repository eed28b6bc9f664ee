"""Show text, tables and figures in a template. Whatever they are given appears as typed.

Markdown, widgets and Bokeh's own ``show`` are not safe for users' names, or need a network.
"""

from collections.abc import Mapping, Sequence
from html import escape
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from bokeh.embed import components
from bokeh.embed.bundle import bundle_for_objs_and_resources
from bokeh.resources import Resources
from IPython.display import display

from hmwidgets.emulate.custom import NOT_SUPPLIED
from hmwidgets.errors import InputError
from hmwidgets.plots import catalogue, style
from hmwidgets.study.view import View

_MOST_ROWS = 200
_MOST_COLUMNS = 40
_FOLDED_FROM_ROWS = 16
_CAPTION = f"color:{style.MUTED};font-size:14px;text-align:left"
_BOX = f"margin:18px 0;padding:6px 18px;border-left:4px solid {style.BLUE};background:#8fc3e322"

_scripts_shown: set[str] = set()


def _html(markup: str) -> None:
    # These classes stop JupyterLab from reading a name such as $a$ as mathematics.
    block = f'<div class="mathjax_ignore tex2jax_ignore">{markup}</div>'
    display({"text/html": block}, raw=True)


def _cell(value: object, digits: int = 4) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return "" if np.isnan(number := float(value)) else f"{float(f'{number:.{digits}g}'):.12g}"
    return "" if value is None or value is pd.NA else escape(str(value))


def title(text: str, subtitle: str = "") -> None:
    """Open a report. The text also becomes the title of its page."""
    _scripts_shown.clear()  # a notebook that is run again must carry Bokeh again
    _html(f'<h1>{escape(text)}</h1><p style="color:{style.MUTED}">{escape(subtitle)}</p>')


def heading(text: str, level: int = 2) -> None:
    """Start a section, or with ``level=3`` a part of one."""
    _html(f"<h{level:d}>{escape(text)}</h{level:d}>")


def text(*paragraphs: object) -> None:
    """Show each argument as a paragraph."""
    _html("".join(f"<p>{escape(str(paragraph))}</p>" for paragraph in paragraphs))


def summary(points: Mapping[str, str | Sequence[str]]) -> None:
    """Show the main points in a box, each after its label. An empty point is left out."""
    joined = {k: said if isinstance(said, str) else " ".join(said) for k, said in points.items()}
    parts = [f"<p><b>{escape(k)}</b> {escape(said)}</p>" for k, said in joined.items() if said]
    _html(f'<div style="{_BOX}">{"".join(parts)}</div>')


def facts(pairs: Mapping[str, object]) -> None:
    """Show labels and their values, one pair to a row."""
    rows = [
        f'<tr><th style="text-align:left;min-width:9em">{escape(label)}</th>'
        f'<td style="text-align:left;overflow-wrap:anywhere">{_cell(value, 6)}</td></tr>'
        for label, value in pairs.items()
    ]
    _html(f'<table style="margin:12px 0;width:100%;table-layout:auto">{"".join(rows)}</table>')


def _is_figures(column: pd.Series) -> bool:
    return bool(column.dtype.kind in "iuf" or column.astype(str).str.match(r"-?\d\S*$").all())


def _grid(rows: pd.DataFrame, digits: int) -> str:
    sides = ["right" if _is_figures(column) else "left" for _, column in rows.items()]

    def row(tag: str, values: Sequence[object]) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{_cell(value, digits)}</{tag}>'
            for side, value in zip(sides, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", values) for values in rows.itertuples(index=False, name=None))
    head = row("th", list(rows.columns))
    return f'<table style="margin-left:0"><thead>{head}</thead><tbody>{body}</tbody></table>'


def table(
    rows: pd.DataFrame, caption: str = "", *, digits: int = 4, folded: bool | None = None
) -> None:
    """Show a table, with its index unless that only counts the rows. An empty one is left out.

    A long table starts ``folded`` under its caption, and a very long one is cut short.
    """
    if rows.empty:
        return
    if rows.index.names != [None] or rows.index.dtype.kind != "i":
        names = [name or "" for name in rows.index.names]
        rows = rows.reset_index(names=names, allow_duplicates=True)
    shown, size = rows.iloc[:_MOST_ROWS, :_MOST_COLUMNS], f"{len(rows):,} rows"
    if shown.shape != rows.shape:
        size = (
            f"the first {len(shown)} of {size}, and {shown.shape[1]} of {rows.shape[1]:,} columns"
        )
    folded = len(rows) >= _FOLDED_FROM_ROWS if folded is None else folded
    label = escape(caption) + (f" ({size})" if folded or shown.shape != rows.shape else "")
    grid = f'<div style="overflow-x:auto">{_grid(shown, digits)}</div>'
    if folded:
        _html(f'<details style="margin:16px 0"><summary>{label}</summary>{grid}</details>')
    else:
        _html(f'<figure style="margin:20px 0"><p style="{_CAPTION}">{label}</p>{grid}</figure>')


def figure(drawn: Any, caption: str = "") -> None:
    """Show a Bokeh figure or layout. It stays interactive, and the page carries what it needs."""
    bundle = bundle_for_objs_and_resources([drawn], Resources("inline", log_level="warn"))
    scripts = [script for script in bundle.js_raw if script not in _scripts_shown]
    _scripts_shown.update(scripts)
    script, place = components(drawn)
    below = f'<figcaption style="{_CAPTION}">{escape(caption)}</figcaption>'
    libraries = "".join(f"<script>{source}</script>" for source in scripts)
    _html(f'{libraries}<figure style="margin:24px 0">{place}{below}</figure>{script}')


def plot(view: View, name: str, *, caption: str | None = None, **options: Any) -> None:
    """Show one of the catalogue's plots, over the words that say how to read it."""
    try:
        drawn = catalogue.plot(view, name, **options)
    except InputError as error:
        if NOT_SUPPLIED not in str(error):
            raise
        left_out = (
            f"{catalogue.PLOTS[name].title}: not drawn, as it needs your own emulator's code."
        )
        _html(f'<p style="{_CAPTION}">{escape(left_out)}</p>')
    else:
        figure(drawn, catalogue.PLOTS[name].caption if caption is None else caption)
