"""What filtered back-projection does to a sinogram before it is spread back."""

import math

import numpy as np
import scipy.fft
import torch
from torch import Tensor
from torch.nn.functional import pad

from invkit.checks import require_choice

REFINEMENT = 4
WINDOWS = ("ramp", "shepp-logan", "hann")


def filtered(y: Tensor, window: str, margin: int) -> Tensor:
    """Rows under the ramp filter, `margin` longer each way, and `REFINEMENT` times as fine."""
    require_choice(window, WINDOWS, "window")
    kept = y.shape[-1] + 2 * margin
    size = 2 * scipy.fft.next_fast_len(kept, real=True)
    # The ramp is sampled in space: sampled in frequency it would lose the picture's mean.
    distance = np.minimum(np.arange(size), size - np.arange(size))
    taps = np.where(distance % 2, -1 / (np.pi * distance.clip(1)) ** 2, 0.25 * (distance == 0))
    f = np.fft.rfftfreq(size)
    taper = {"ramp": 1, "shepp-logan": np.sinc(f), "hann": np.cos(np.pi * f) ** 2}[window]
    gains = np.fft.rfft(taps).real * taper * np.where(f < 0.5, REFINEMENT, REFINEMENT / 2)
    spectrum = torch.fft.rfft(pad(y, (margin, 0)), size) * y.new_tensor(gains)
    return torch.fft.irfft(spectrum, REFINEMENT * size)[..., : REFINEMENT * kept]


def view_weights(angles: np.ndarray, period: float = 180) -> np.ndarray:
    """The arc that each view stands for, in radians. A missing wedge is left out."""
    directions, which, repeats = np.unique(
        (angles % period).round(6) % period, return_inverse=True, return_counts=True
    )
    gaps = np.diff(directions, append=directions[0] + period)
    if len(gaps) > 2 and gaps.max() > 4 * (others := np.sort(gaps)[-2]):
        gaps = gaps.clip(max=others)
    return np.radians((gaps + np.roll(gaps, 1)) / 2 / repeats)[which]


def is_whole_turn(angles: np.ndarray) -> bool:
    """Whether the views go all the way round, but for a few that were lost."""
    return len(angles) >= 4 and view_weights(angles, 360).sum() > 1.85 * np.pi


def ray_weights(angles: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`view_weights`, with rays that no opposite view repeats counted twice.

    That is the case in a whole turn about an axis near one end of the detector.
    """
    weights, whole_turn = view_weights(angles)[:, None], view_weights(angles, 360)
    near, far = sorted((-offsets[0], offsets[-1]))
    if not (0 < near < 0.8 * far and is_whole_turn(angles)):
        return weights
    whole_turn *= 2 * np.pi / whole_turn.sum()
    toward_far = offsets if offsets[-1] == far else -offsets
    return whole_turn[:, None] * (1 + np.sin(np.pi / 2 * (toward_far / near).clip(-1, 1))) / 2


def rebinning(
    angles: np.ndarray, offsets: np.ndarray, distance: float, pitch: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """From a fan to parallel rays: flat indices and weights, then their angles and offsets.

    Each is the mean of its measurements in either direction, or zero if there is none. The fan's
    `angles` are distinct.
    """
    reach = distance * math.sin(math.atan(np.abs(offsets).max() / distance))
    s = pitch * np.arange(-int(reach / pitch), int(reach / pitch) + 1)
    spacing = np.degrees(view_weights(angles, 360))
    t = np.linspace(
        0, 180, max(1, min(4 * len(angles), round(360 / np.median(spacing)))), endpoint=False
    )
    order = np.argsort(angles % 360)
    order = np.r_[order[-1], order, order[0]]
    turned = angles[order] % 360 + np.r_[-360, np.zeros(len(angles)), 360]
    index, weights = [], []
    for sign in (1, -1):
        tilt = np.arcsin(sign * s / distance)
        view = (t[:, None] + 90 * (1 - sign) + np.degrees(tilt)) % 360
        before = (np.searchsorted(turned, view, "right") - 1).clip(0, len(angles))
        gap = turned[before + 1] - turned[before]
        later = (view - turned[before]) / gap.clip(1e-9)
        place = (distance * np.tan(tilt) - offsets[0]) / pitch
        # Fading out toward the detector's ends hides where one direction takes over.
        trust = np.minimum(place + 0.01, len(offsets) - 0.99 - place).clip(0, 10)
        trust = trust * (gap <= 2.5 * spacing.max())
        left = place.clip(0, len(offsets) - 1).astype(int)
        right = (place - left).clip(0, 1)
        for v, of_view in ((before, 1 - later), (before + 1, later)):
            for d, of_place in ((left, 1 - right), ((left + 1).clip(max=len(offsets) - 1), right)):
                index.append(order[v] * len(offsets) + d)
                weights.append(trust * of_view * of_place)
    shares = np.stack(weights)
    return np.stack(index), shares / shares.sum(0).clip(1e-12), t, s
