"""Running several methods on one problem."""

import html
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from invkit.arrays import Array, to_numpy, to_tensor
from invkit.checks import require_finite
from invkit.io.files import FilePath, atomic_write
from invkit.operators import Operator, as_operator
from invkit.report.metrics import psnr, ssim
from invkit.report.tabulation import aligned, table
from invkit.report.traces import Point, Tracer
from invkit.solvers import Solution, Solver, solve
from invkit.solvers.blockwise import is_lazy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Result:
    """One method's solution and scores.

    Attributes
    ----------
    psnrs, ssims
        One for each item of a batch; `psnr` and `ssim` are their means.
    residual
        ``|A x - y| / |y|``.
    trace
        The way there, for the first items.
    """

    solution: Solution
    psnrs: np.ndarray | None
    ssims: np.ndarray | None
    residual: float
    seconds: float
    trace: list[Point] = field(default_factory=list, repr=False)

    @property
    def psnr(self) -> float | None:
        return None if self.psnrs is None else float(self.psnrs.mean())

    @property
    def ssim(self) -> float | None:
        return None if self.ssims is None else float(self.ssims.mean())


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. Print it for the table, or index it by a method's label."""

    results: dict[str, Result]
    operator: Operator
    truth: np.ndarray | None

    def __getitem__(self, label: str) -> Result:
        return self.results[label]

    @property
    def size(self) -> int:
        """The number of items in the batch."""
        x = next(iter(self.results.values())).solution.x
        return math.prod(x.shape[: -len(self.operator.in_shape)])

    def table(self) -> list[tuple[str, ...]]:
        """A header, and a row of text for each method."""
        return table([self])

    def __repr__(self) -> str:
        return aligned(self.table())

    def _repr_html_(self) -> str:
        """For Jupyter: the page, in a frame that keeps its styles and script to itself."""
        from invkit.report.page import render

        page = html.escape(render({"": self}))
        style = "width:100%;height:900px;border:0"
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="{style}"></iframe>'

    def figure(self) -> "Figure":
        """The truth and the estimates side by side; of a batch, the first item."""
        from invkit.report.figures import draw

        return draw({"": self})

    def save(self, path: FilePath) -> None:
        """Write the figure (.png, .pdf, .svg), or the page of `save_report` (.html)."""
        from invkit.report.figures import save_figure

        if Path(path).suffix.lower() in (".html", ".htm"):
            save_report({"": self}, path)
        else:
            save_figure(self.figure(), path)


def save_report(comparisons: Mapping[str, Comparison], path: FilePath) -> None:
    """Write one self-contained page for named comparisons of the same methods.

    It has the table, the estimates and their errors under a shared zoom, convergence curves and,
    for more than one item, box plots.
    """
    from invkit.report.page import render

    if not isinstance(comparisons, Mapping):
        raise ValueError("comparisons must map names to comparisons, as {'photo': comparison}")
    kinds = {(tuple(c.results), c.truth is None) for c in comparisons.values()}
    if len(kinds) != 1:
        raise ValueError(
            "the comparisons must be of the same methods, and all or none have a truth"
        )
    page = render({str(name): comparison for name, comparison in comparisons.items()})
    with atomic_write(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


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
    if expected is not None:
        require_finite(to_tensor(expected, "truth"), "truth")
    y = y.compute() if is_lazy(y) else y
    results = {}
    for label, method in methods.items():
        role = "solver" if isinstance(method, Solver) else "prior"
        options = dict(method) if isinstance(method, Mapping) else {role: method}
        if unknown := set(options) - set(signature(solve).parameters):
            raise ValueError(f"the method {label!r} has {unknown}, which solve does not take")
        tracer = options["callback"] = Tracer(operator, y, expected, options.get("callback"))
        started = time.perf_counter()
        solution = solve(operator, y, **options)
        seconds = time.perf_counter() - started - tracer.seconds
        scores = _scores(to_numpy(solution.x), expected, operator)
        miss, size = map(np.linalg.norm, tracer.misfits(solution.x))
        results[str(label)] = Result(
            solution, *scores, float(miss / (size or 1)), seconds, tracer.points
        )
    return Comparison(results, operator, expected)


def _scores(
    x: np.ndarray, truth: np.ndarray | None, operator: Operator
) -> tuple[np.ndarray | None, np.ndarray | None]:
    if truth is None:
        return None, None
    if truth.shape not in (x.shape, operator.in_shape):
        raise ValueError(f"truth has shape {truth.shape}, but the solution has {x.shape}")
    items = (np.broadcast_to(a, x.shape).reshape(-1, *operator.in_shape) for a in (x, truth))
    pairs = list(zip(*items, strict=True))
    similarities = [s for a, b in pairs if (s := ssim(a, b, operator.channel_axis)) is not None]
    return np.array([psnr(*pair) for pair in pairs]), np.array(
        similarities
    ) if similarities else None
