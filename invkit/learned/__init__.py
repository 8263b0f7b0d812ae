"""Networks as priors and as solvers, and their training."""

from invkit.learned.completion import Completion
from invkit.learned.completion_net import CompletionNet
from invkit.learned.completion_training import Views, patterns_by_variance, train_completion
from invkit.learned.denoiser import Denoiser
from invkit.learned.denoiser_training import train_denoiser
from invkit.learned.dissipating import DirectionNet, Dissipating
from invkit.learned.models import load
from invkit.learned.paper_net import PaperNet
from invkit.learned.projection import Projection
from invkit.learned.restorer import Restorer
from invkit.learned.restorer_training import train_restorer
from invkit.learned.solver_training import train_solver
from invkit.learned.training import TrainingPlan, train
from invkit.learned.unet import DenoisingUNet
from invkit.learned.unrolled import DirectNet, Unrolled

__all__ = [
    "Completion",
    "CompletionNet",
    "Denoiser",
    "DenoisingUNet",
    "DirectNet",
    "DirectionNet",
    "Dissipating",
    "PaperNet",
    "Projection",
    "Restorer",
    "TrainingPlan",
    "Unrolled",
    "Views",
    "load",
    "patterns_by_variance",
    "train",
    "train_completion",
    "train_denoiser",
    "train_restorer",
    "train_solver",
]
