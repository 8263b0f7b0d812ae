"""``invkit unmix``."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import invkit as ik
from invkit.cli.arguments import (
    DEVICE,
    EXISTING_FILE,
    account,
    named_prior,
    on_device,
    prior_options,
)
from invkit.cli.batch import Batch, companion, file_options

_MAPS, _SPECTRA = "-maps.png", "-endmembers.csv"


@click.command()
@file_options()
@click.option("--endmembers", type=EXISTING_FILE, help="Spectra, as .mat, .npy or CSV; else found.")
@click.option(
    "--count", type=click.IntRange(min=1), help="How many to find; by default as the cube suggests."
)
@prior_options("tv", "sparse", default="none, and each pixel is solved exactly")
@click.option("--brightness", is_flag=True, help="Let each pixel have its own scale.")
@DEVICE
def unmix(**options: Any) -> None:
    """Find the share of each material in hyperspectral cubes: .mat, .npy or ENVI."""
    from invkit.io.cubes import envi_files

    batch = Batch.taken_from(options)
    if options["weight"] is not None and not options["prior"]:
        raise ValueError("--weight is that of a prior; give --prior too")
    if options["endmembers"] and options["count"]:
        raise ValueError("--count is for finding endmembers, but --endmembers gives them")
    read = [
        options["endmembers"],
        *(file for source in batch.inputs if source.name for file in envi_files(source)),
    ]
    companions = [_MAPS] if options["endmembers"] else [_MAPS, _SPECTRA]
    batch.run(partial(_unmix, **options), lambda _: ".npy", read, companions)


def _unmix(
    source: Path,
    output: Path,
    endmembers: Path | None,
    count: int | None,
    prior: str | None,
    weight: float | None,
    brightness: bool,
    device: str,
) -> str:
    import numpy as np

    from invkit.arrays import to_numpy
    from invkit.io.cubes import read_cube, read_endmembers
    from invkit.io.files import atomic_write
    from invkit.io.images import Picture, write_image
    from invkit.report.figures import save_figure
    from invkit.report.job_figures import abundance_maps

    if output.suffix.lower() not in (".npy", ".tif", ".tiff"):
        raise ValueError(f"cannot write {output}: abundances need .npy or .tif")
    cube = read_cube(source)
    spectra = read_endmembers(endmembers, cube.shape[-1]) if endmembers else None
    is_used = np.isnan(cube).mean((0, 1)) < max(0.5, np.isnan(cube).mean((0, 1)).min() + 0.01)
    cube = cube if is_used.all() else cube[..., is_used]
    is_blank = np.isnan(cube).any(-1) | ~cube.any(-1)
    if is_blank.all():
        raise ValueError("no pixel has data in all of its bands")
    if is_blank.any():
        cube[is_blank] = cube[~is_blank].mean(0)
    given = count if spectra is None else spectra[is_used]
    found = ik.tasks.unmix(
        on_device(cube, device),
        given,
        prior and named_prior(prior, weight),
        brightness=brightness,
    )
    shares = to_numpy(found.x).astype(np.float32)
    spectra = np.full((len(is_used), shares.shape[-1]), np.nan)
    spectra[is_used] = to_numpy(found.endmembers)
    shares[is_blank] = np.nan
    save_figure(abundance_maps(shares, spectra), companion(output, _MAPS))
    if not endmembers:
        with atomic_write(companion(output, _SPECTRA)) as scratch:
            names = ",".join(f"material {k + 1}" for k in range(spectra.shape[1]))
            np.savetxt(scratch, spectra, "%.8e", ",", header=names, comments="")
    stored = shares if output.suffix.lower() == ".npy" else np.moveaxis(shares, -1, 0)
    write_image(output, stored, Picture(stored))
    return (
        f"{spectra.shape[1]} materials, {account(found)}; maps in {companion(output, _MAPS).name}"
    )
