"""The purest spectra of a cube (after Winter 1999)."""

import numpy as np

from invkit.arrays import Array, to_numpy
from invkit.checks import require_count

_MOST_PIXELS = 2**18
_LEAST_SHARE = 1e-3
_MOST_ENDMEMBERS = 20
_REACH = 3.0


def find_endmembers(cube: Array, count: int | None = None) -> np.ndarray:
    """The corners of the largest simplex in the data, as the columns of a (bands, count) array.

    Each corner is then moved to the mean of the pixels that differ from it only as much as pixels
    stray from the mixing model. Some pixels must be nearly pure. By default `count` is the number
    of directions that stand out from the noise and hold 0.1% of the variance.

    Examples
    --------
    >>> shares = np.linspace(0, 1, 11)[:, None, None]
    >>> ik.tasks.find_endmembers(shares * [4, 0, 1] + (1 - shares) * [0, 2, 1]).T.round(6) + 0
    array([[4., 0., 1.],
           [0., 2., 1.]])
    """
    pixels = to_numpy(cube).reshape(-1, np.shape(cube)[-1])
    pixels = pixels[:: -(-len(pixels) // _MOST_PIXELS)].astype(float)
    pixels = pixels[pixels.any(1)] if pixels.any() else pixels  # Black borders are no material.
    mean = pixels.mean(0)
    energies, directions = np.linalg.eigh((pixels - mean).T @ (pixels - mean) / len(pixels))
    energies, directions = energies[::-1].clip(0), directions[:, ::-1]
    if count is None:
        floor = 3 * np.median(energies) * (len(energies) > 6)
        least = max(floor, _LEAST_SHARE * energies.sum(), 1e-10 * (mean @ mean))
        count = min(1 + int((energies > least).sum()), _MOST_ENDMEMBERS, len(energies))
    require_count(count, "the number of endmembers")
    if count > 1 + (energies > 1e-12 * (energies[0] + mean @ mean)).sum():
        raise ValueError(f"the cube's spectra do not span {count} endmembers; ask for fewer")
    scores = (pixels - mean) @ directions[:, : count - 1]
    reach = _REACH * np.sqrt(energies[count - 1 :].sum())
    corners = scores[_largest_simplex(scores)]
    reach = min(
        reach,
        0.2
        * min(
            (np.linalg.norm(a - b) for i, a in enumerate(corners) for b in corners[:i]), default=0
        ),
    )
    spectra = []
    for corner in corners:
        for _ in range(3):
            near = np.linalg.norm(scores - corner, axis=1) <= reach * (1 + 1e-9)
            corner = scores[near].mean(0) if near.any() else corner
        spectra.append(
            pixels[near].mean(0) if near.any() else mean + directions[:, : count - 1] @ corner
        )
    found = np.column_stack(spectra)
    return found[:, np.argsort(-found.sum(0))]


def _largest_simplex(scores: np.ndarray) -> list[int]:
    points = np.column_stack([np.full(len(scores), np.abs(scores).max(initial=1e-30)), scores])
    corners, rest = [], points
    for _ in range(points.shape[1]):
        corners.append(int(np.einsum("ij,ij->i", rest, rest).argmax()))
        axis = rest[corners[-1]] / np.linalg.norm(rest[corners[-1]])
        rest = rest - np.outer(rest @ axis, axis)
    # A barycentric coordinate is the factor by which a swap would change the volume.
    while (gains := np.abs(points @ np.linalg.inv(points[corners]))).max() > 1 + 1e-6:
        pixel, corner = np.unravel_index(gains.argmax(), gains.shape)
        corners[corner] = int(pixel)
    return corners
