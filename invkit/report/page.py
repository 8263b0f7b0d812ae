"""Comparisons as one web page that needs no other file."""

import io
from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files
from itertools import islice
from string import Template
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from invkit.io.previews import data_uri, picture_uri
from invkit.report import figures
from invkit.report.tabulation import table
from invkit.report.traces import MOST_TRACED

if TYPE_CHECKING:
    from invkit.report.comparison import Comparison

_LONGEST_SIDE = 1024


def render(comparisons: Mapping[str, "Comparison"]) -> str:
    """The page for named comparisons of the same methods."""
    everything = list(comparisons.values())
    items = (
        (f"{name} {item}".strip() if comparison.size > 1 else name, comparison, item)
        for name, comparison in comparisons.items()
        for item in range(comparison.size)
    )
    shown, count = list(islice(items, MOST_TRACED)), sum(c.size for c in everything)
    cases = [
        _case(name, comparison, item, index > 0)
        for index, (name, comparison, item) in enumerate(shown)
    ]
    if count > len(shown):
        cases.append(_note(f"The first {len(shown)} of {count} items are shown; all are scored."))
    scores = ""
    if count > 1 and everything[0].truth is not None:
        plots = _chart(figures.box_plots(everything), "box plots")
        scores = f"<h2>Scores of the {count} items</h2>{plots}"
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        table=_table(table(everything)),
        chooser="" if count > 1 else "hidden",
        zoomer="" if len(everything[0].operator.spatial_axes) > 1 else "hidden",
        options="".join(f"<option>{escape(name)}</option>" for name, _, _ in shown),
        cases="\n".join(cases),
        charts=scores,
    )


def _table(rows: Iterable[Iterable[str]]) -> str:
    """A header and rows of text."""
    lines = (
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for index, row in enumerate(rows)
        for tag in ["td" if index else "th"]
    )
    return f"<table>{''.join(lines)}</table>"


def _case(name: str, comparison: "Comparison", item: int, is_hidden: bool) -> str:
    if len(comparison.operator.spatial_axes) > 1:
        body = _pictures(comparison, item)
    else:
        body = _chart(figures.draw({"": comparison}, item), "the estimates")
    if curves := figures.convergence(comparison, item):
        body += "<h2>Convergence</h2>" + _chart(curves, "convergence curves")
    heading = f"<p>{escape(name)}</p>" if name else ""
    return f'<section class="case"{" hidden" * is_hidden}>{heading}{body}</section>'


def _pictures(comparison: "Comparison", item: int) -> str:
    panels = figures.panels(comparison, item)
    reference = figures.reference(comparison, panels)
    errors: list[np.ndarray | None] = [None] * len(panels)
    note = ""
    if comparison.truth is not None:
        maps = [np.sqrt(np.mean((planes - reference) ** 2, axis=0)) for _, planes in panels[1:]]
        # By the middle method, so that one wild estimate does not turn the others black.
        limit = float(np.median([np.quantile(error, 0.99) for error in maps])) or 1.0
        errors[1:] = [colormaps["magma"](error / limit)[..., :3] for error in maps]
        note = _note(f"Below each estimate is its error, from 0 (black) to {limit:.3g} (yellow).")
    parts = (
        f"<figure><figcaption>{escape(title)}</figcaption>"
        + _view(figures.as_picture(planes, reference), title)
        + ("" if error is None else _view(error, f"error of {title}"))
        + "</figure>"
        for (title, planes), error in zip(panels, errors, strict=True)
    )
    return f'<div class="panels">{"".join(parts)}</div>{note}'


def _view(shares: np.ndarray, text: str) -> str:
    source = picture_uri(shares, _LONGEST_SIDE)
    return f'<div class="view"><img alt="{escape(text)}" src="{source}"></div>'


def _note(text: str) -> str:
    return f'<p class="note">{text}</p>'


def _chart(figure: Figure, text: str) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=144)
    width = round(96 * figure.get_figwidth())
    return (
        f'<img class="chart" alt="{text}" width="{width}" src="{data_uri(file.getvalue(), "png")}">'
    )
