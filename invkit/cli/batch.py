"""Running a command's job on one file or many, here or on a Dask cluster."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click

from invkit.cli.arguments import Decorator, failure, one_line, require_output, with_options

Job = Callable[[Path, Path], str]
"""Reads its first argument, writes the second last of all, and returns what there is to say."""


def file_options(default: str | None = None) -> Decorator:
    """The options of a `Batch`; `default` describes the output, if that need not be given."""
    note = f"  [default: {default}]" if default else ""
    return with_options(
        click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path)),
        click.option(
            "-o",
            "--output",
            required=not default,
            help=f"A file, or a folder for many inputs.{note}",
        ),
        click.option("--force", is_flag=True, help="Redo outputs that are in the folder already."),
        click.option(
            "--scheduler", metavar="ADDRESS", help="Share the files among a Dask cluster."
        ),
    )


@dataclass(frozen=True)
class Batch:
    """A command's `file_options`."""

    inputs: Sequence[Path]
    output: str
    force: bool
    scheduler: str | None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Batch":
        """Remove those from `options`."""
        return cls(*map(options.pop, ("inputs", "output", "force", "scheduler")))

    def run(
        self,
        job: Job,
        suffix: Callable[[Path], str],
        also_read: Sequence[Path | None] = (),
        companions: Sequence[str] = (),
    ) -> None:
        """Do `job` for each input, reporting bad ones and going on.

        In a folder, an output has its input's stem and its `suffix`. `companions` are the endings
        of the other files that the job writes.
        """
        from invkit import progress

        folder = Path(self.output)
        is_many = len(self.inputs) > 1 or folder.is_dir() or self.output.endswith(("/", "\\"))
        pairs = self._in_folder(folder, suffix) if is_many else [(self.inputs[0], folder)]
        written = [
            p for _, out in pairs for p in (out, *(companion(out, end) for end in companions))
        ]
        if repeated := [
            path for path, count in Counter(str(p).casefold() for p in written).items() if count > 1
        ]:
            raise ValueError(f"two inputs would both be written to {repeated[0]}; rename one")
        if is_many:
            folder.mkdir(exist_ok=True)
        require_output(written, *self.inputs, *also_read)
        if is_many and not self.force:
            finished = {output for _, output in pairs if output.exists()}
            for output in sorted(finished):
                click.echo(f"skipped {output}: it is there already; --force redoes it")
            pairs = [pair for pair in pairs if pair[1] not in finished]
        attempts = (
            _on_cluster(self.scheduler, job, pairs)
            if self.scheduler
            else (_attempt(job, *p) for p in pairs)
        )
        failures = 0
        with progress.bar("done", "files", len(pairs), is_wanted=is_many) as counter:
            for is_done, message in attempts:
                counter.clear()
                click.echo(message, err=not is_done)
                counter.update()
                failures += not is_done
        if failures:
            click.get_current_context().exit(2)

    def _in_folder(self, folder: Path, suffix: Callable[[Path], str]) -> list[tuple[Path, Path]]:
        if (
            not folder.is_dir()
            and (folder.exists() or folder.suffix[1:].isalpha())
            and self.output[-1] != "/"
        ):
            raise ValueError(f"many inputs need a folder as the output, but {folder} names a file")
        return [
            (source, folder / (source.stem + suffix(source)))
            for source in dict.fromkeys(self.inputs)
        ]


def companion(output: Path, ending: str) -> Path:
    """The name of a file that goes with `output`."""
    return output.with_name(output.stem + ending)


def _attempt(job: Job, source: Path, output: Path) -> tuple[bool, str]:
    from invkit import progress

    try:
        if not source.is_file():
            raise ValueError(
                "it is a folder; name its files" if source.exists() else "it does not exist"
            )
        with progress.shown(source.name):
            return True, f"wrote {output}: {job(source, output)}"
    except Exception as error:  # Whatever one file does, the others go on.
        return False, failure(source, error)


def _on_cluster(
    address: str, job: Job, pairs: Sequence[tuple[Path, Path]]
) -> Iterator[tuple[bool, str]]:
    """The scheduler gives the files of a worker that dies to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise ValueError("--scheduler needs Dask, the extra 'dask'") from error
    with Client(address, timeout=10, set_as_default=False) as client:
        attempt = partial(_attempt, job)
        sources = {
            client.submit(attempt, a.absolute(), b.absolute(), pure=False): a for a, b in pairs
        }
        for future in as_completed(sources, loop=client.loop):
            try:
                yield future.result()
            except KilledWorker:
                yield False, one_line(f"{sources[future]}: every worker that tried it died")
