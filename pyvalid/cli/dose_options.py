"""Options of the perturbation models."""

import click

from pyvalid.cli.options import Decorator, option, together
from pyvalid.models.perturbation import DOSE_SCALES, PAPER_RESPONSES


def dose_options(*, required: bool) -> Decorator:
    return together(
        click.option("--dose", metavar="COLUMN", required=required, help="The column that holds each cell's dose."),
        option("--dose-scale", type=click.Choice(DOSE_SCALES), shown=DOSE_SCALES[0], help="log is log(1 + dose)."),
        option("--library", metavar="COLUMN", shown="from the steady genes", help="Each cell's total count."),
        option(
            "--responses",
            callback=lambda ctx, param, text: text and [name.strip().lower() for name in text.split(",")],
            metavar="NAME,...",
            help="From nothing, linear, exponential, switch and spline.",
            shown=",".join(PAPER_RESPONSES),
        ),
    )
