"""One driver, one algorithm a file, and the choice among them."""

import torch

from invkit.solvers.active_set import ActiveSet
from invkit.solvers.admm import ADMM
from invkit.solvers.back_projection import FilteredBackProjection
from invkit.solvers.base import Solver
from invkit.solvers.blockwise import LazySolution
from invkit.solvers.conjugate_gradients import ConjugateGradients
from invkit.solvers.descent import GradientDescent
from invkit.solvers.fista import FISTA
from invkit.solvers.least_squares import LeastSquares
from invkit.solvers.plug_and_play import PlugAndPlay
from invkit.solvers.primal_dual import PrimalDual
from invkit.solvers.proximal import prox, to_pyproximal
from invkit.solvers.reweighting import Reweighted
from invkit.solvers.solution import ConvergenceWarning, Solution
from invkit.solvers.solve import solve

__all__ = [
    "ADMM",
    "FISTA",
    "ActiveSet",
    "ConjugateGradients",
    "ConvergenceWarning",
    "FilteredBackProjection",
    "GradientDescent",
    "LazySolution",
    "LeastSquares",
    "PlugAndPlay",
    "PrimalDual",
    "Reweighted",
    "Solution",
    "Solver",
    "prox",
    "solve",
    "to_pyproximal",
]

# glibc hands freed arrays back to the system, and pays page faults for the next ones, until it has
# once seen a block this large freed. That triples the time of a step on a 512 x 512 picture.
torch.empty(31 * 2**20, dtype=torch.uint8)
