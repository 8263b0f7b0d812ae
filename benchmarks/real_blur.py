"""`tasks.deblur` with defaults on four really shaken photos, and on a confocal stack."""

import time

import numpy as np
from common import arguments, header, psnr, row

import invkit as ik
from invkit.io.images import read_image

INNER = np.s_[30:-30, 30:-30]

if __name__ == "__main__":
    folder = arguments(__doc__, needs_data=True).data / "blur"
    shots = [dict(np.load(path)) for path in sorted(folder.glob("levin_*.npz"))]
    header("method", "each photo (dB)", "mean")
    for name, restore in {
        "as taken": lambda shot: shot["y"],
        "TV": lambda shot: ik.tasks.deblur(shot["y"], shot["kernel"], ik.TV()).x,
        "learned (the default)": lambda shot: ik.tasks.deblur(shot["y"], shot["kernel"]).x,
    }.items():
        scores = [psnr(restore(shot)[INNER], shot["x"][INNER]) for shot in shots]
        row(name, ", ".join(f"{score:.2f}" for score in scores), f"{np.mean(scores):.2f}")
    stack = read_image(folder / "DeconvolutionSampleVerticalGrid1AU-crop.tif").pixels
    started = time.perf_counter()
    found = ik.tasks.deblur(stack, read_image(folder / "psf.tif").pixels)
    print(f"\nconfocal stack {stack.shape}: {time.perf_counter() - started:.1f} s, {found}")
    for name, volume in [("as taken", stack), ("deblurred", found.x)]:
        profile = volume.mean(1).max(0)
        level = (profile.max() + profile.min()) / 2
        print(
            f"{name}: the four lines span {(profile > level).sum()} pixels above half their height"
        )
