"""Errors of a blurred photo that its finest detail does not show, but deblurring would amplify.

Compression and demosaicking leave noise at middle frequencies, and so does a measured kernel's own
error, which in a well-lit photo outweighs the sensor's many times. It shows where the kernel passes
nothing: the power spectrum is fitted as ``|kernel|² * scene + white noise + smooth noise``, with a
scene that varies slowly over frequency and direction.
"""

import math

import numpy as np
import scipy.fft

WINDOW = 384
_BAND = 0.03, 0.3
_RINGS, _WEDGES = 5, 12
_SCENE_SLOPE = 2.6
_NOISE_REACHES = 0.1, 0.16, 0.3
_ROUNDS = 12
# JPEG's coarsest waves err by about this many times the rounding of a pixel.
_BLOCK_ERROR = 7


def hidden_noise(planes: np.ndarray, kernel: np.ndarray, noise: float, rounding: float) -> float:
    """The white noise that, added to `noise`, stands in for such errors; 0 without any sign."""
    # The colours share these errors, and a sum of this scale keeps the level of white noise.
    gain = math.sqrt(len(planes))
    photo = planes.sum(0, dtype=float) / gain
    scale = float(photo.std())
    is_small = any(n < max(64, 3 * k) for n, k in zip(photo.shape, kernel.shape, strict=True))
    if is_small or not scale or not kernel.any():
        return 0.0
    photo, white = photo / scale, max(noise / scale, 1e-6)
    spectra = _spectra(photo, kernel / np.abs(kernel).sum())
    misfit, found = min(_fit(*spectra, white, reach) for reach in _NOISE_REACHES)
    evidence = _fit(*spectra, white, 0)[0] - misfit
    level = _BLOCK_ERROR * rounding * gain if _shows_blocks(photo) else 0.0
    # Beads or stars are as strong at all frequencies, and so explain what noise would.
    if evidence > 5 / len(spectra[0]) and _fit(*spectra, white, 0, slope=0)[0] > misfit - 0.005:
        # The less detail there is beside the noise, the more harm does too low a level.
        detail = np.abs(photo[4:, 4:] - photo[:-4, :-4]).mean()
        margin = 0.9 + 0.75 * found / max(detail, found / 2)
        # Weak evidence may be the scene's own irregularity.
        level = max(level, scale * min(margin * found, white * (1 + 200 * evidence)))
    return math.sqrt(max(level**2 - noise**2, 0))


def _fit(
    power: np.ndarray,
    passed: np.ndarray,
    radius: np.ndarray,
    cell: np.ndarray,
    white: float,
    reach: float,
    slope: float = _SCENE_SLOPE,
) -> tuple[float, float]:
    """Whittle's misfit with smooth noise up to about the frequency `reach`, and the noise's level.

    That level is of the white noise which a Wiener filter would amplify as much.
    """

    def by_cell(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        return (np.bincount(cell, top) / np.bincount(cell, bottom).clip(1e-300))[cell]

    decay = radius**-slope
    shape = (passed + 1e-9) * decay
    level = by_cell(power, shape)
    smooth = np.median(power) * np.exp(-np.square(radius / reach)) if reach else 0 * power
    for _ in range(_ROUNDS):
        inverse = 1 / (level * shape + white**2 + smooth)
        surprise = power * inverse**2
        level = level * by_cell(shape * surprise, shape * inverse)
        smooth = smooth * np.sum(smooth * surprise) / max(np.sum(smooth * inverse), 1e-300)
    expected = level * shape + white**2 + smooth
    amplification = np.square(level * decay / expected) * passed + 1e-300
    misfit = np.mean(np.log(expected) + power / expected)
    return misfit, math.sqrt(white**2 + np.average(smooth, weights=amplification))


def _shows_blocks(photo: np.ndarray) -> bool:
    """Whether steps recur every eight pixels, down and across, and are not the blurred scene's."""

    def by_phase(steps: np.ndarray) -> np.ndarray:
        return steps.mean(0)[: steps.shape[1] // 8 * 8].reshape(-1, 8).mean(0)

    for lines in photo, photo.T:
        # A sharp step peaks equally in both.
        third, seventh = np.diff(lines, 3) / 2, np.diff(lines, 7) / 20
        phases = by_phase(np.abs(third))
        is_sharp = np.ptp(by_phase(seventh**2)) > 0.7 * np.ptp(by_phase(third**2))
        if phases.max() <= 1.5 * np.median(phases) or not is_sharp:
            return False
    return True


def _spectra(
    photo: np.ndarray, kernel: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """In the band: the photo's power, the kernel's, and each frequency's size and cell."""
    shape = photo.shape
    window = np.outer(*(np.hanning(side + 2)[1:-1] for side in shape))
    power = np.abs(scipy.fft.rfft2((photo - photo.mean()) * window)) ** 2 / np.sum(window**2)

    def autocorrelation(values: np.ndarray) -> np.ndarray:
        return scipy.fft.irfft2(np.abs(scipy.fft.rfft2(values, shape)) ** 2, shape)

    # The window smears the kernel's zeros just as it does the photo's.
    smeared = autocorrelation(kernel) * autocorrelation(window) / np.sum(window**2)
    passed = scipy.fft.rfft2(smeared).real.clip(min=0)
    down, across = np.meshgrid(
        scipy.fft.fftfreq(shape[0]), scipy.fft.rfftfreq(shape[1]), indexing="ij"
    )
    radius = np.hypot(down, across)
    band = (radius > _BAND[0]) & (radius < _BAND[1])
    ring = np.digitize(radius[band], np.geomspace(*_BAND, _RINGS + 1))
    wedge = np.round(np.arctan2(down, across)[band] / np.pi * _WEDGES).astype(int) % _WEDGES
    return power[band], passed[band], radius[band], ring * _WEDGES + wedge
