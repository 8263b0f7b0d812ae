"""``invkit speed``."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import invkit as ik
from invkit.cli.arguments import account, named_prior, prior_options
from invkit.cli.batch import Batch, companion, file_options

_PLOT = "-plot.png"


@click.command()
@file_options()
@prior_options("tikhonov", "tv", default="tikhonov, for smooth acceleration")
@click.option(
    "--noise", type=float, help="Standard deviation of a coordinate in metres; estimated."
)
def speed(**options: Any) -> None:
    """Work out the speed along GPX, GeoLife .plt or CSV tracks, as a CSV and a plot."""
    Batch.taken_from(options).run(partial(_speed, **options), lambda _: ".csv", companions=[_PLOT])


def _speed(
    source: Path, output: Path, prior: str | None, weight: float | None, noise: float | None
) -> str:
    import numpy as np

    from invkit.io.tracks import read_track, write_track
    from invkit.report.figures import save_figure
    from invkit.report.job_figures import speed_plot
    from invkit.tasks.track_geometry import Route

    if output.suffix.lower() not in (".csv", ".txt"):
        raise ValueError(f"cannot write {output}: the speeds are a table, so end the name in .csv")
    track = read_track(source)
    fixes = track.times.seconds, track.lat, track.lon
    found = ik.tasks.speed(
        *fixes, named_prior(prior or "tikhonov", weight), segments=track.segments, noise=noise
    )
    plain, band = Route.of(*fixes, track.segments).plain_speeds(), 1.96 * np.asarray(found.std)
    save_figure(speed_plot(fixes[0], found.x, band, plain), plot := companion(output, _PLOT))
    columns = {
        "speed_mps": found.x,
        "low_mps": (found.x - band).clip(0),
        "high_mps": found.x + band,
    }
    write_track(output, track, columns | {"plain_mps": plain})
    lost = int(np.isnan(found.x).sum())
    note = f" ({lost} without a time or a place were left out)" if lost else ""
    return f"{len(plain) - lost} fixes{note}, {account(found)}; plot in {plot.name}"
