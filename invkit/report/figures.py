"""Comparisons as pictures."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from invkit.arrays import to_numpy
from invkit.operators import Operator
from invkit.report.metrics import visible

if TYPE_CHECKING:
    from invkit.report.comparison import Comparison

_PANEL_INCHES = 2.4


def draw(comparisons: Mapping[str, "Comparison"]) -> Figure:
    """One row for each named comparison, all panels of a row on one scale."""
    rows = {name: _panels(comparison) for name, comparison in comparisons.items()}
    columns = max(map(len, rows.values()))
    size = columns * _PANEL_INCHES, len(rows) * (_PANEL_INCHES + 0.25)
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for axes_row, (name, panels) in zip(grid, rows.items(), strict=True):
        reference = panels[0][1]
        has_truth = comparisons[name].truth is not None
        for axes, (title, planes) in zip(axes_row, panels, strict=False):
            _show(axes, planes, reference, has_truth)
            axes.set_title(title, fontsize=10, parse_math=False)
        axes_row[0].set_ylabel(name, fontsize=11, parse_math=False)
    return figure


def _panels(comparison: "Comparison") -> list[tuple[str, np.ndarray]]:
    panels = [] if comparison.truth is None else [("truth", comparison.truth)]
    for label, result in comparison.results.items():
        title = label if result.psnr is None else f"{label}, {result.psnr:.1f} dB"
        panels.append((title, to_numpy(result.solution.x)))
    return [(title, _first_planes(x, comparison.operator)) for title, x in panels]


def _first_planes(x: np.ndarray, operator: Operator) -> np.ndarray:
    """The first item with its colours first; of a volume, the middle slice."""
    item = visible(x.reshape(-1, *operator.in_shape)[0])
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
        scaled = ((planes - low) / span).clip(0, 1)
        picture = np.moveaxis(scaled, 0, -1) if len(planes) == 3 else scaled.mean(0)
        axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
