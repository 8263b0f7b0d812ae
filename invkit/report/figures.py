"""Comparisons as pictures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from invkit.arrays import to_numpy
from invkit.io.files import FilePath, atomic_write
from invkit.io.previews import stretched
from invkit.operators import Operator
from invkit.report.metrics import visible

if TYPE_CHECKING:
    from invkit.report.comparison import Comparison

_PANEL_INCHES = 2.4


def draw(comparisons: Mapping[str, "Comparison"], item: int = 0) -> Figure:
    """One row for each named comparison, all panels of a row on one scale."""
    rows = {name: panels(comparison, item) for name, comparison in comparisons.items()}
    columns = max(map(len, rows.values()))
    size = columns * _PANEL_INCHES, len(rows) * (_PANEL_INCHES + 0.25)
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for axes_row, (name, row) in zip(grid, rows.items(), strict=True):
        scale = reference(comparisons[name], row)
        has_truth = comparisons[name].truth is not None
        for axes, (title, planes) in zip(axes_row, row, strict=False):
            _show(axes, planes, scale, has_truth)
            axes.set_title(title, fontsize=10, parse_math=False)
        axes_row[0].set_ylabel(name, fontsize=11, parse_math=False)
    return figure


def convergence(comparison: "Comparison", item: int) -> Figure | None:
    """The residual and PSNR of each method that takes steps, against those."""
    traces = {label: r.trace for label, r in comparison.results.items() if len(r.trace) > 1}
    if not traces:
        return None
    charts = {"residuals": "relative residual"} | (
        {} if comparison.truth is None else {"psnrs": "PSNR (dB)"}
    )
    figure = Figure((5 * len(charts), 3.2), layout="constrained")
    for axes, (name, title) in zip(
        figure.subplots(1, len(charts), squeeze=False)[0], charts.items(), strict=True
    ):
        curves = [[(p.step, getattr(p, name)[item]) for p in trace] for trace in traces.values()]
        lines = [axes.plot(*zip(*curve, strict=True), marker=".")[0] for curve in curves]
        is_positive = all(value > 0 for curve in curves for _, value in curve)
        axes.set(
            xlabel="steps",
            ylabel=title,
            yscale="log" if name == "residuals" and is_positive else "linear",
        )
    # Set afterwards, since matplotlib gives meanings to underscores and dollars in labels.
    for text, label in zip(axes.legend(lines, [""] * len(lines)).get_texts(), traces, strict=True):
        text.set(text=label, parse_math=False)
    return figure


def box_plots(comparisons: Sequence["Comparison"]) -> Figure:
    """The PSNR and SSIM of all items, for each method."""
    labels = list(comparisons[0].results)
    figure = Figure((9, 1 + 0.5 * len(labels)), layout="constrained")
    for axes, (name, title) in zip(
        figure.subplots(1, 2, sharey=True),
        {"psnrs": "PSNR (dB)", "ssims": "SSIM"}.items(),
        strict=True,
    ):
        scores = [
            [
                v
                for c in comparisons
                if (s := getattr(c[label], name)) is not None
                for v in s
                if np.isfinite(v)
            ]
            for label in labels
        ]
        axes.boxplot(scores, orientation="horizontal", widths=0.6, manage_ticks=False)
        axes.set_yticks(range(1, len(labels) + 1), labels, parse_math=False)
        axes.set(xlabel=title, ylim=(len(labels) + 0.5, 0.5))
    return figure


def save_figure(figure: Figure, path: FilePath) -> None:
    """Write `figure` in the format that the name ends in."""
    with atomic_write(path) as scratch:
        figure.savefig(scratch, format=scratch.suffix[1:] or "png")


def panels(comparison: "Comparison", item: int) -> list[tuple[str, np.ndarray]]:
    """The truth, if known, and each estimate of one item, with titles."""
    found = [] if comparison.truth is None else [("truth", comparison.truth)]
    for label, result in comparison.results.items():
        title = label if result.psnrs is None else f"{label}, {result.psnrs[item]:.1f} dB"
        found.append((title, to_numpy(result.solution.x)))
    return [(title, _planes(x, comparison.operator, item)) for title, x in found]


def reference(comparison: "Comparison", row: list[tuple[str, np.ndarray]]) -> np.ndarray:
    """The panel that sets the scale: the truth, or else the estimate of the middle range."""
    ranked = sorted((planes for _, planes in row), key=np.ptp)
    return row[0][1] if comparison.truth is not None else ranked[(len(ranked) - 1) // 2]


def as_picture(planes: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(H, W) or (H, W, 3), with the range of `scale` as 0 to 1."""
    scaled = stretched(planes, scale)
    return np.moveaxis(scaled, 0, -1) if len(planes) == 3 else scaled.mean(0)


def _planes(x: np.ndarray, operator: Operator, index: int) -> np.ndarray:
    """One item with its colours first; of a volume, the middle slice."""
    items = x.reshape(-1, *operator.in_shape)
    item = visible(items[index % len(items)])
    planes = (
        item[None] if operator.channel_axis is None else np.moveaxis(item, operator.channel_axis, 0)
    )
    while planes.ndim > 3:
        planes = planes[:, planes.shape[1] // 2]
    return planes


def _show(axes: Axes, planes: np.ndarray, reference: np.ndarray, is_truth: bool) -> None:
    low, span = reference.min(), np.ptp(reference) or 1
    axes.set(xticks=[], yticks=[])
    if planes.ndim == 2:
        axes.plot(planes.T, linewidth=1)
        if is_truth:
            axes.plot(reference.T, color="black", linewidth=0.6)
        axes.set(ylim=(low - 0.3 * span, low + 1.3 * span), box_aspect=1)
    else:
        axes.imshow(as_picture(planes, reference), cmap="gray", vmin=0, vmax=1)
