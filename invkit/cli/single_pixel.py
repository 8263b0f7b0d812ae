"""``invkit patterns`` and ``invkit single-pixel``."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invkit as ik
from invkit.cli.arguments import DEVICE, EXISTING_FILE, on_device
from invkit.cli.batch import Batch, file_options

if TYPE_CHECKING:
    import numpy as np

_SIZE = click.IntRange(1, 4096)
_ORDER = click.option(
    "--order",
    type=click.Choice(["zigzag", "square", "cake", "natural"]),
    help="The order of the patterns.  [default: zigzag]",
)
_MODEL = click.option("--model", help="A trained network's patterns: a file, or completion-64-333.")


def _patterns(
    size: int | None, count: int | None, order: str | None, model: str | None
) -> "ik.Hadamard":
    if model is None:
        if size is None:
            raise ValueError("say which patterns: give --size, or --model or an index file")
        return ik.Hadamard((size, size), count, order or "zigzag")
    A = getattr(ik.load(model), "operator", None)
    if not isinstance(A, ik.Hadamard) or len(set(A.in_shape)) != 1 or order:
        raise ValueError(
            f"--model needs a network for square Hadamard patterns, and no --order; found {A!r}"
        )
    if size not in (None, A.in_shape[0]) or count not in (None, A.out_shape[0]):
        raise ValueError(f"{model} is for {A!r}, not for {count} patterns of side {size}")
    return A


@click.command()
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, help="A new folder."
)
@click.option("--size", type=_SIZE, help="Pixels a side, a power of two.")
@click.option("--count", type=int, help="How many patterns.  [default: all]")
@_ORDER
@_MODEL
@click.option("--paired/--signed", default=True, help="Whether each is followed by its negative.")
@click.option("--scale", type=click.IntRange(1, 256), default=1, help="Mirrors a pixel, each way.")
def patterns(
    output: Path,
    size: int | None,
    count: int | None,
    order: str | None,
    model: str | None,
    paired: bool,
    scale: int,
) -> None:
    """Write Hadamard patterns in display order as 1-bit PNG files, with an index.csv."""
    import numpy as np
    from PIL import Image
    from tqdm import tqdm

    from invkit.io.files import atomic_write
    from invkit.io.readings import Index, write_index

    A = _patterns(size, count, order, model)
    if output.exists():
        raise ValueError(f"{output} exists already; name a new folder")
    count = A.out_shape[0]
    files: list[str] = []
    digits = len(str(2 * count))
    with atomic_write(output) as folder:
        folder.mkdir()
        for number in tqdm(range(count), disable=None):
            is_on = (A.H @ (np.arange(count) == number) > 0).repeat(scale, 0).repeat(scale, 1)
            for half in (is_on, ~is_on)[: 1 + paired]:
                files.append(f"{len(files):0{digits}}.png")
                Image.fromarray(half).save(folder / files[-1])
        write_index(folder / "index.csv", Index(A.in_shape[0], A.sequencies, paired), files)
    click.echo(f"wrote {len(files)} frames and index.csv to {output}")


@click.command("single-pixel")
@file_options()
@click.option("--index", type=EXISTING_FILE, help="The index.csv of 'invkit patterns'.")
@click.option("--size", type=_SIZE, help="Pixels a side, if there is no index.")
@click.option("--count", type=int, help="How many patterns; by default as the readings suggest.")
@_ORDER
@_MODEL
@click.option(
    "--paired/--signed", default=None, help="Whether rows alternate positive and negative."
)
@click.option(
    "--grid", is_flag=True, help="The file is the sequency grid; unmeasured rows and columns are 0."
)
@click.option("--noise", type=float, help="Standard deviation of a signed reading; estimated.")
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="Needed only if the file is ambiguous."
)
@DEVICE
def single_pixel(**options: Any) -> None:
    """Rebuild pictures from readings: a row for each frame, and a column for each channel.

    A .tif or .npy output keeps the values; others are stretched to 8 bits.
    """
    batch, model = Batch.taken_from(options), options["model"]
    if model and Path(model).exists():
        options["model"] = str(Path(model).resolve())
    batch.run(partial(_rebuild, **options), lambda _: ".tif", [options["index"], model])


def _rebuild(
    readings: Path,
    output: Path,
    index: Path | None,
    size: int | None,
    count: int | None,
    order: str | None,
    model: str | None,
    paired: bool | None,
    grid: bool,
    noise: float | None,
    decimal: str | None,
    device: str,
) -> str:
    import numpy as np

    from invkit.io.images import Picture, require_writable, write_image
    from invkit.io.previews import stretched
    from invkit.io.readings import read_index, read_readings

    if (index or grid) and (size or count or order or (index and grid) or (grid and paired)):
        raise ValueError("--index and --grid each say which patterns were shown; give nothing else")
    values, has_halves = read_readings(readings, decimal)
    if grid:
        A, values = _from_grid(values)
    elif index:
        shown = read_index(index)
        A = ik.Hadamard.at((shown.size, shown.size), shown.places)
        paired = has_halves or (shown.is_paired if paired is None else paired)
    else:
        paired = has_halves or (_looks_paired(values) if paired is None else paired)
        A = _patterns(
            size, count or (None if model else _count(values, paired, has_halves)), order, model
        )
    frames = A.out_shape[0] * (2 if paired else 1)
    if paired and values.shape == (frames // 2, 2):
        values = values.reshape(-1, 1)
    if len(values) != frames:
        raise ValueError(f"{readings} has {len(values)} readings, but {frames} frames were shown")
    keeps_values = output.suffix.lower() in (".tif", ".tiff", ".npy")
    shape = A.in_shape if values.shape[1] == 1 else (values.shape[1], *A.in_shape)
    like = Picture(np.broadcast_to(np.float32(0) if keeps_values else np.uint8(0), shape))
    require_writable(output, like)
    # A signed reading is that of a pattern of ±1, and so larger than the orthonormal coefficient.
    root_size = math.sqrt(math.prod(A.in_shape))
    y = (values.T if values.shape[1] > 1 else values[:, 0]) / (1 if paired else root_size)
    options: dict[str, Any] = {} if noise is None else {"noise": noise / root_size}
    if model:
        options["solver"] = ik.load(model)
    found = ik.tasks.single_pixel(A, on_device(y.astype(np.float32), device), **options)
    x = found.x.numpy(force=True)
    x = x if keeps_values else 255 * stretched(x)
    write_image(output, x, like)
    level = np.mean(np.asarray(found.noise)) * root_size
    sizes = f"{A.out_shape[0]} patterns, {values.shape[1]} channel(s)"
    return f"{sizes}, {found.solver}, noise {level:.3g}"


def _looks_paired(values: "np.ndarray") -> bool:
    """Signed readings often change sign. Others may be pairs, or may have an offset."""
    if (values < 0).mean() < 0.15:
        raise ValueError("few readings are negative; say whether they are --paired or --signed")
    return False


def _count(values: "np.ndarray", paired: bool, has_halves: bool) -> int:
    """The number of patterns, unless the file could be read in two ways."""
    if paired and values.shape[1] == 2 and not has_halves:
        raise ValueError("two columns may be two channels or the halves of pairs; give --count")
    if paired and len(values) % 2:
        raise ValueError(f"{len(values)} readings cannot be pairs; is one lost, or a header?")
    if (values[0] == 0).all():
        raise ValueError("a first row of 0 may be a header or a lost mean; give --count")
    return len(values) // (2 if paired else 1)


def _from_grid(values: "np.ndarray") -> tuple["ik.Hadamard", "np.ndarray"]:
    """A zero with nothing but zeros at all finer sequencies was not measured."""
    import numpy as np

    is_set = np.nan_to_num(values) != 0
    if not is_set.any():
        raise ValueError("the grid holds nothing but zeros")
    is_within = np.flip(np.flip(is_set).cumsum(0).cumsum(1)) > 0
    is_measured = is_within & np.isfinite(values)
    is_measured[0, 0] = is_set[0, 0]  # No lit scene has a mean of exactly zero.
    places = np.flatnonzero(is_measured)
    return ik.Hadamard.at(values.shape, places), values.reshape(-1, 1)[places]
