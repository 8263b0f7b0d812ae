"""Comparisons as a table of text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from invkit.solvers.solution import verdict

if TYPE_CHECKING:
    from invkit.report.comparison import Comparison

Rows = list[tuple[str, ...]]
_COLUMNS = ("method", "PSNR", "SSIM", "residual", "time (s)", "weight", "converged")


def table(comparisons: Sequence["Comparison"]) -> Rows:
    """A header, and a row for each method, with means over all items of all `comparisons`."""

    def mean(values: list[Any], style: str) -> str:
        if any(value is None for value in values):
            return "-"
        return format(np.mean(np.concatenate([np.ravel(value) for value in values])), style)

    rows: Rows = [_COLUMNS]
    for label in comparisons[0].results:
        results = [comparison[label] for comparison in comparisons]
        converged = verdict(result.solution for result in results)
        rows.append(
            (
                label,
                mean([result.psnrs for result in results], ".2f"),
                mean([result.ssims for result in results], ".3f"),
                mean([result.residual for result in results], ".2e"),
                mean([result.seconds for result in results], ".3f"),
                mean([result.solution.weight for result in results], ".3g"),
                {True: "yes", False: "no", None: "-"}[converged],
            )
        )
    return rows


def aligned(rows: Rows) -> str:
    """The rows in columns, for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for label, *cells in rows
    )
