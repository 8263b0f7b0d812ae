"""Networks as priors, and their training."""

from invkit.learned.denoiser import Denoiser
from invkit.learned.denoiser_training import train_denoiser
from invkit.learned.models import load
from invkit.learned.training import TrainingPlan, train
from invkit.learned.unet import DenoisingUNet

__all__ = ["Denoiser", "DenoisingUNet", "TrainingPlan", "load", "train", "train_denoiser"]
