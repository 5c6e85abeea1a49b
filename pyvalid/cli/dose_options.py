"""Options of the perturbation models."""

import click

from pyvalid.cli.options import Decorator, together


def dose_options(*, required: bool) -> Decorator:
    return together(
        click.option("--dose", metavar="COLUMN", required=required, help="The column that holds each cell's dose."),
        click.option(
            "--dose-scale", type=click.Choice(["log", "linear"]), help="log is log(1 + dose).  [default: log]"
        ),
        click.option("--library", metavar="COLUMN", help="Each cell's total count.  [default: from the steady genes]"),
        click.option(
            "--responses",
            callback=lambda ctx, param, text: text and [name.strip().lower() for name in text.split(",")],
            metavar="NAME,...",
            help="From nothing, linear, exponential, switch and spline.  [default: nothing,linear,switch]",
        ),
    )
