"""Networks from data to estimate for one operator: in one go, or as a few steps of descent."""

from typing import Any

from invkit.checks import require_count
from invkit.functions import Prior
from invkit.learned.binding import Bound, describe
from invkit.learned.estimate_net import EstimateNet, layout_of, require_layout
from invkit.learned.learned_steps import LearnedDescent, LearnedSteps
from invkit.learned.models import placed
from invkit.operators import as_operator
from invkit.solvers.base import Answer, Run, Start
from invkit.solvers.problem import Problem


class _ForOperator(Bound):
    """`trained_for` is an operator or, from a file, its description."""

    def __init__(self, trained_for: Any, **config: Any) -> None:
        operator = None if isinstance(trained_for, dict) else as_operator(trained_for)
        if operator is not None:
            trained_for = describe(operator) | {
                "layout": layout_of(operator),
                "gain": operator.rough_norm,
            }
        super().__init__(trained_for, **config)
        self.layout, self.gain = trained_for["layout"], trained_for["gain"]
        if operator is not None:
            self.operator = operator


class DirectNet(_ForOperator):
    """A U-Net that corrects the operator's rough inverse, with nothing to hold it to the data.

    Parameters
    ----------
    trained_for
        The operator. Train it with `train_solver`.
    width
        Channels at the finest scale.
    """

    def __init__(self, trained_for: Any, width: int = 32) -> None:
        require_count(width, "width")
        super().__init__(trained_for, width=width)
        self.network = EstimateNet(self.layout, 1, width)

    def start(self, problem: Problem, start: Start | None) -> Run:
        self.require_fit(problem)
        require_layout(self.layout, problem)
        network, guess = placed(self.network, problem.y.device), problem.guess
        with self.recording(problem):
            return Answer(guess + network([guess], guess), is_schedule=True)


class Unrolled(_ForOperator):
    """`steps` steps of ``u - t P A.H (A u - y) - N(u)``, trained as one network.

    P undoes what is known of ``A.H @ A``, and the step lengths t are trained too.

    Parameters
    ----------
    trained_for
        The operator. Train it with `train_solver`.
    form
        "shared": one U-Net N for all steps. "per-step": one for each. "regulariser": N is ``t P``
        times the gradient of ``|max(θ u, 0)|² / 2``, and t is cut wherever the energy would rise.
    width
        Channels of the U-Net at its finest scale, or the number of filters θ.

    Examples
    --------
    >>> A = ik.Blur([0.25, 0.5, 0.25], 32)
    >>> ik.solve(A, np.ones(32), solver=ik.Unrolled(A, steps=3)).steps
    3
    """

    def __init__(
        self, trained_for: Any, steps: int = 8, form: str = "shared", width: int = 32
    ) -> None:
        super().__init__(trained_for, steps=steps, form=form, width=width)
        self.weights = LearnedSteps(self.layout, steps, form, width)

    @property
    def prior(self) -> Prior:
        """The learned regulariser: ``prior(x)`` is its value, and `solve` can minimise with it."""
        if self.weights.regulariser is None:
            raise ValueError(
                f"only the form 'regulariser' has an energy, not {self.config['form']!r}"
            )
        return self.weights.regulariser.prior(self.gain)

    def start(self, problem: Problem, start: Start | None) -> Run:
        self.require_fit(problem)
        with self.recording(problem):
            x = problem.guess if start is None else start.x
            return LearnedDescent(placed(self.weights, problem.y.device), problem, x)
