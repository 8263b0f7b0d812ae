"""A network that may choose the direction of descent, and nothing else."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from invkit.arrays import to_tensor
from invkit.checks import require_choice, require_count
from invkit.functions import Domain
from invkit.io.files import FilePath
from invkit.learned.denoiser import Denoiser, evaluating
from invkit.learned.estimate_net import layout_of
from invkit.learned.learned_steps import LearnedDescent, LearnedSteps
from invkit.learned.models import Model, placed
from invkit.learned.unet import DenoisingUNet
from invkit.operators import as_operator
from invkit.solvers import PlugAndPlay, Solver
from invkit.solvers.base import Start
from invkit.solvers.descent import require_smooth
from invkit.solvers.dissipation import Dissipation, Proposer
from invkit.solvers.problem import Problem

_FREE_STEPS = 20


class DirectionNet(nn.Module):
    """The trainable network of `Dissipating`: it points to where a few unrolled steps would lead.

    Parameters
    ----------
    A
        An operator of the kind that it is for.
    steps, width
        As for `Unrolled`.
    horizon
        The number of directions that it is trained to give. Gradient steps do any rest.
    """

    def __init__(self, A: Any, steps: int = 4, width: int = 32, horizon: int = 4) -> None:
        super().__init__()
        require_count(horizon, "horizon")
        layout = A if isinstance(A, dict) else layout_of(as_operator(A))
        self.config = {"A": layout, "steps": steps, "width": width, "horizon": horizon}
        self.horizon = horizon
        self.weights = LearnedSteps(layout, steps, "shared", width)

    def proposer(self, problem: Problem) -> Proposer:
        """The network, set up for `problem`."""
        ahead = LearnedDescent(self.weights, problem, problem.guess)
        return lambda x, gradient: x - ahead.end_from(x, gradient)


class Dissipating(Model, Solver):
    """Descent on a smooth energy along a network's directions. The energy never rises.

    It starts from zero, and stops when the residual is down to the noise level; with ``noise=0``,
    at the minimum. Both hold for any network, because what it returns is forced into a set of
    descent directions, and a line search decides how far to follow it.

    Parameters
    ----------
    network
        By default, or given a `Denoiser`, the direction is that toward the next plug-and-play
        estimate, which needs no training. Otherwise a `DirectionNet`, or any
        ``network(u, gradient, back_projection)`` of batches that returns what to subtract from u.
    directions
        "cone" bounds the direction's length and its angle with the gradient, "half-space" only
        its part along the gradient.

    Examples
    --------
    >>> uphill = ik.Dissipating(lambda u, gradient, back: -1e9 * gradient)
    >>> ik.solve(np.diag([1.0, 2.0]), [3.0, 4.0], solver=uphill, noise=0).x.round(3)
    array([3., 2.])
    """

    def __init__(self, network: Any = None, directions: str = "cone") -> None:
        super().__init__()
        require_choice(directions, ("cone", "half-space"), "directions")
        network = Denoiser(network) if isinstance(network, DenoisingUNet) else network
        if isinstance(network, Solver) or not (
            isinstance(network, dict | None) or callable(network)
        ):
            raise ValueError(
                f"network must be a DirectionNet, a Denoiser or a function of (u, gradient, "
                f"back_projection); found {network!r:.60}"
            )
        self.network = DirectionNet(**network) if isinstance(network, dict) else network
        own = self.network.config if isinstance(self.network, DirectionNet) else None
        self.directions, self.config = directions, {"network": own, "directions": directions}

    def save(self, path: FilePath, compact: bool = False) -> None:
        if self.network is not None and not isinstance(self.network, DirectionNet):
            raise ValueError("only a DirectionNet can be saved with the solver; save yours itself")
        super().save(path, compact)

    def start(self, problem: Problem, start: Start | None) -> Dissipation:
        require_smooth(self, problem)
        placed(self, problem.y.device)
        with self.recording(problem):
            if self.network is None or isinstance(self.network, Denoiser):
                propose, free_steps = _toward_denoised(self.network or Denoiser(), problem)
            elif isinstance(self.network, DirectionNet):
                propose, free_steps = self.network.proposer(problem), self.network.horizon
            else:
                propose, free_steps = _checked(self.network, problem), _FREE_STEPS
            propose = torch.set_grad_enabled(torch.is_grad_enabled())(propose)
        x = torch.zeros_like(problem.guess) if start is None else start.x
        is_own = self.network is None or isinstance(self.network, Denoiser | DirectionNet)
        return Dissipation(problem, x, propose, self.directions == "cone", free_steps, is_own)


def _toward_denoised(denoiser: Denoiser, problem: Problem) -> tuple[Proposer, int]:
    terms = (term.for_batch(problem.y) for term in denoiser.terms(Domain.of(problem.operator)))
    guided = problem.with_terms([*problem.terms, *terms])
    guide = PlugAndPlay.suited_to(guided).start(guided, None)

    def propose(x: Tensor, gradient: Tensor) -> Tensor:
        guide.step()
        return x - guide.x

    return propose, guide.length or 0


def _checked(network: Callable[..., Any], problem: Problem) -> Proposer:
    back = problem.operator.adjoint(problem.y)

    def propose(x: Tensor, gradient: Tensor) -> Tensor:
        module = network if isinstance(network, nn.Module) else nn.Module()
        like = next(module.parameters(), x)
        # Copies, since the guarantee must survive a network that writes to its arguments.
        given = (
            a.to(a.dtype if a.is_complex() else like.dtype, copy=True) for a in (x, gradient, back)
        )
        with evaluating(module):
            z = to_tensor(network(*given), "the network's result")
        if z.shape != x.shape or z.is_complex() > x.is_complex():
            raise ValueError(
                f"the network returned {z.dtype} of shape {tuple(z.shape)} for estimates of "
                f"{x.dtype} and shape {tuple(x.shape)}; it must keep both"
            )
        return z.to(x.device)

    return propose
