"""``invkit demo``."""

from pathlib import Path

import click

from invkit.cli.arguments import NEW_FILE, require_output


@click.command()
@click.option("-o", "--output", type=NEW_FILE, default="demo.png", show_default=True)
def demo(output: Path) -> None:
    """Compare four methods on four problems."""
    from invkit.report.demo import comparisons
    from invkit.report.figures import draw, save_figure

    require_output(output)
    rows = {}
    for name, rows[name] in comparisons():
        click.echo(f"{name}\n{rows[name]}\n")
    save_figure(draw(rows), output)
    click.echo(f"wrote {output}")
