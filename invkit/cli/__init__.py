"""The ``invkit`` command. Commands import what they need when they run, so that help is instant."""

from typing import Any

import click

from invkit import __version__
from invkit.cli.arguments import one_line
from invkit.cli.compare import compare
from invkit.cli.ct import ct
from invkit.cli.demo import demo
from invkit.cli.demosaic import demosaic
from invkit.cli.restore import deblur, dejpeg, denoise, upscale
from invkit.cli.segment import segment
from invkit.cli.single_pixel import patterns, single_pixel
from invkit.cli.speed import speed
from invkit.cli.train import train
from invkit.cli.unmix import unmix


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Report bad input as one line."""
        try:
            return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except (ValueError, OSError, click.UsageError) as error:
            message = error.format_message() if isinstance(error, click.UsageError) else str(error)
            click.echo(one_line(message), err=True)
            ctx.exit(2)


_JOBS = [ct, deblur, dejpeg, demosaic, denoise, segment, single_pixel, speed, unmix, upscale]


@click.group(cls=_Commands, commands=[*_JOBS, compare, demo, patterns, train])
@click.version_option(__version__)
def main() -> None:
    """Inverse problems with nothing to tune."""
