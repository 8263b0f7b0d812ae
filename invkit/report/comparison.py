"""Running several methods on one problem."""

import base64
import html
import io
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from invkit.arrays import Array, to_numpy, to_tensor
from invkit.io.files import FilePath, atomic_write
from invkit.operators import Operator, as_operator
from invkit.report.metrics import psnr, ssim
from invkit.solvers import Solution, Solver, solve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = ("method", "PSNR", "SSIM", "residual", "time (s)", "weight", "converged")


@dataclass(frozen=True)
class Result:
    """One method's solution and scores. For a batch, scores are means over the items.

    Attributes
    ----------
    residual
        ``|A x - y| / |y|``.
    """

    solution: Solution
    psnr: float | None
    ssim: float | None
    residual: float
    seconds: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. Print it for the table, or index it by a method's label."""

    results: dict[str, Result]
    operator: Operator
    truth: np.ndarray | None

    def __getitem__(self, label: str) -> Result:
        return self.results[label]

    def table(self) -> list[tuple[str, ...]]:
        """A header, and a row of text for each method."""

        def text(value: Any, style: str) -> str:
            return "-" if value is None else format(np.mean(value), style)

        rows = [
            (
                label,
                text(result.psnr, ".2f"),
                text(result.ssim, ".3f"),
                text(result.residual, ".2e"),
                text(result.seconds, ".3f"),
                text(result.solution.weight, ".3g"),
                {True: "yes", False: "no", None: "-"}[result.solution.converged],
            )
            for label, result in self.results.items()
        ]
        return [_COLUMNS, *rows]

    def __repr__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for label, *cells in rows
        )
        return "\n".join(lines)

    def figure(self) -> "Figure":
        """The truth and the estimates side by side; of a batch, the first item."""
        from invkit.report.figures import draw

        return draw({"": self})

    def save(self, path: FilePath) -> None:
        """Write the figure (.png, .pdf, .svg), or a page with table and figure (.html)."""
        with atomic_write(path) as scratch:
            if Path(path).suffix.lower() == ".html":
                scratch.write_text(self._page(), encoding="utf-8")
            else:
                self.figure().savefig(scratch, format=scratch.suffix[1:] or "png")

    def _page(self) -> str:
        picture = io.BytesIO()
        self.figure().savefig(picture, format="png")
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for index, row in enumerate(self.table())
            for tag in ["td" if index else "th"]
        )
        return (
            '<!doctype html><meta charset="utf-8"><title>invkit comparison</title>'
            "<style>body{font-family:sans-serif}td,th{padding:.2em 1em;text-align:right}</style>"
            f'<table>{rows}</table><img alt="the estimates" style="max-width:100%" '
            f'src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">'
        )


def compare(A: Any, y: Array, methods: Mapping[str, Any], truth: Array | None = None) -> Comparison:
    """Solve one problem by several methods.

    Parameters
    ----------
    methods
        Maps a label to a prior, a solver, None for least squares, or a dict of `solve` arguments.
    truth
        What x should be. PSNR and SSIM then take its range as their peak.

    Examples
    --------
    >>> A, x = ik.Hadamard((16, 16), count=100), np.pad(np.ones((6, 6)), 5)
    >>> found = ik.compare(A, A @ x, {"plain": None, "TV": ik.TV(1e-3)}, truth=x)
    >>> found["TV"].psnr > found["plain"].psnr + 10
    True
    """
    if not (isinstance(methods, Mapping) and methods):
        raise ValueError(
            f"methods must map labels to methods, as {{'TV': TV()}}; found {methods!r}"
        )
    operator = as_operator(A)
    expected = None if truth is None else to_numpy(to_tensor(truth, "truth"))
    results = {}
    for label, method in methods.items():
        role = "solver" if isinstance(method, Solver) else "prior"
        started = time.perf_counter()
        solution = solve(operator, y, **(method if isinstance(method, Mapping) else {role: method}))
        seconds = time.perf_counter() - started
        scores = _scores(to_numpy(solution.x), expected, operator)
        results[str(label)] = Result(solution, *scores, _residual(operator, solution, y), seconds)
    return Comparison(results, operator, expected)


def _residual(operator: Operator, solution: Solution, y: Array) -> float:
    fit = to_numpy(operator @ solution.x)
    data = to_numpy(to_tensor(y, "y")).reshape(fit.shape)
    if operator.measured is not None:
        data = np.where(to_numpy(operator.measured), data, 0)
    return float(np.linalg.norm(fit - data) / (np.linalg.norm(data) or 1))


def _scores(
    x: np.ndarray, truth: np.ndarray | None, operator: Operator
) -> tuple[float | None, float | None]:
    if truth is None:
        return None, None
    if truth.shape not in (x.shape, operator.in_shape):
        raise ValueError(f"truth has shape {truth.shape}, but the solution has {x.shape}")
    items = (np.broadcast_to(a, x.shape).reshape(-1, *operator.in_shape) for a in (x, truth))
    pairs = list(zip(*items, strict=True))
    similarities = [s for a, b in pairs if (s := ssim(a, b, operator.channel_axis)) is not None]
    mean_ssim = float(np.mean(similarities)) if similarities else None
    return float(np.mean([psnr(*pair) for pair in pairs])), mean_ssim
