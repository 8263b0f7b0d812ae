"""Estimates of the noise in data."""

from invkit.solvers.noise.growth import ShotNoise
from invkit.solvers.noise.visible import Noise, counting_noise, noise_ceiling, visible_noise

__all__ = ["Noise", "ShotNoise", "counting_noise", "noise_ceiling", "visible_noise"]
