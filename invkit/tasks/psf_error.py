"""How much of a photo a measured kernel fails to explain.

A kernel is never exact, and in a well-lit photo its error outweighs the sensor's noise many times.
The error shows where the kernel passes nothing, but the photo has detail nonetheless: the photo's
power spectrum is fitted as ``(|kernel|² + error) * scene + noise²``, with a scene that varies
slowly over frequency and direction.
"""

import math

import numpy as np
import scipy.fft

_WINDOW = 384
_BAND = 0.03, 0.3
_RINGS, _WEDGES = 5, 12
_SCENE_SLOPE = 2.6
_ERRORS = np.geomspace(1e-4, 1e-1, 13)
# With an exact kernel, simulated photos do not pass both of these tests.
_LEAST_LIKELIHOOD_GAIN = 0.005
_LEAST_NOISE_MULTIPLE = 3


def psf_error(photo: np.ndarray, kernel: np.ndarray, noise: float) -> float:
    """The unexplained signal as a level of white noise, or 0 if there is no clear sign of any."""
    middle = tuple(slice(max(0, (n - _WINDOW) // 2), (n + _WINDOW) // 2) for n in photo.shape)
    scale = float(photo[middle].std())
    if not scale or any(
        n < max(64, 4 * k) for n, k in zip(photo[middle].shape, kernel.shape, strict=True)
    ):
        return 0.0
    power, passed, scene, cell = _spectra(photo[middle].astype(np.float64) / scale, kernel)
    floor = max(noise / scale, 1e-6) ** 2

    def fit(error: float) -> tuple[float, float]:
        """Whittle's likelihood, with each cell's scene power at its best, and the error's level."""
        shape = (passed + error) * scene
        level = np.bincount(cell, power / shape)[cell] / np.bincount(cell)[cell]
        for _ in range(5):
            pull = shape / (level * shape + floor)
            fitted = pull * power / (level * shape + floor)
            level = level * np.bincount(cell, fitted)[cell] / np.bincount(cell, pull)[cell]
        expected = level * shape + floor
        return np.mean(np.log(expected) + power / expected), math.sqrt(
            error * np.mean(level * scene)
        )

    misfit, unexplained = min(map(fit, _ERRORS))
    is_likelier = fit(1e-9)[0] - misfit > max(_LEAST_LIKELIHOOD_GAIN, 30 / len(power))
    return (
        scale * unexplained
        if is_likelier and scale * unexplained > _LEAST_NOISE_MULTIPLE * noise
        else 0.0
    )


def _spectra(photo: np.ndarray, kernel: np.ndarray) -> tuple[np.ndarray, ...]:
    """In the band: the photo's power, the kernel's, a scene's, and each frequency's cell."""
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
    return power[band], passed[band], radius[band] ** -_SCENE_SLOPE, ring * _WEDGES + wedge
