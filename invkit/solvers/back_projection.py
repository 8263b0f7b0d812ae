"""Filtered back-projection (Ramachandran and Lakshminarayanan 1971)."""

from dataclasses import dataclass

from invkit.checks import require_choice
from invkit.operators.ramp_filter import WINDOWS
from invkit.operators.tomography import Tomography
from invkit.solvers.base import Answer, Run, Solver, Start
from invkit.solvers.problem import Problem


@dataclass(frozen=True)
class FilteredBackProjection(Solver):
    """The direct inverse of `Radon` or `FanBeam`, for many views with little noise.

    Views are weighted by the arcs that they stand for, and fans are resorted into parallel rays.

    Parameters
    ----------
    window
        "ramp" is the sharpest; "shepp-logan" and "hann" let through less noise.

    Examples
    --------
    >>> A = ik.Radon((32, 32), np.arange(0, 180, 2))
    >>> x = ik.solve(A, A @ np.ones((32, 32)), solver=ik.FilteredBackProjection()).x
    >>> round(float(x[8:24, 8:24].mean()), 2)
    1.0
    """

    window: str = "ramp"

    def __post_init__(self) -> None:
        require_choice(self.window, WINDOWS, "window")

    def start(self, problem: Problem, start: Start | None) -> Run:
        operator = problem.operator
        if not (isinstance(operator, Tomography) and len(problem.terms) == 1):
            raise ValueError(
                f"{self.name} needs Radon or FanBeam, and no prior; found {operator!r}"
            )
        return Answer(operator.filtered_back_projection(problem.y, self.window), is_schedule=True)
