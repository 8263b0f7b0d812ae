"""The ``invkit`` command. Commands import what they need when they run, so that help is instant."""

from typing import Any

import click

from invkit import __version__
from invkit.cli.demo import demo
from invkit.cli.restore import deblur, denoise
from invkit.cli.single_pixel import patterns, single_pixel
from invkit.cli.train import train


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Report bad input as one line."""
        try:
            return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except (ValueError, OSError, click.UsageError) as error:
            message = error.format_message() if isinstance(error, click.UsageError) else str(error)
            click.echo(f"invkit: {' '.join(message.split())}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, commands=[deblur, denoise, demo, patterns, single_pixel, train])
@click.version_option(__version__)
def main() -> None:
    """Inverse problems with nothing to tune."""
