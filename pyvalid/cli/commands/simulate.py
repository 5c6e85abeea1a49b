from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.analysis_options import fold_option
from pyvalid.cli.options import given, model_options, output, seed_option, together
from pyvalid.support.files import check_target

size_options = together(
    click.option("--genes", type=int, help="Number of genes.  [default: 100]"),
    click.option("--cells", type=int, help="Number of cells.  [default: 50]"),
    click.option("--spikes", type=int, help="Number of spike-ins; 0 for the model without them.  [default: 10]"),
    click.option("--batches", type=int, help="Number of batches.  [default: 1]"),
)


@click.command()
@size_options
@click.option(
    "--changed",
    type=float,
    metavar="SHARE",
    help="Make two conditions, with this share of the genes changed in mean and as many in over-dispersion.",
)
@fold_option
@click.option(
    "--doses", is_flag=True, help="Make genes that respond to a dose, for perturb: 30 by 400 cells by default."
)
@model_options
@seed_option
@output("The file to write.", required=True, metavar="FILE.h5ad")
def command(out: Path, force: bool, doses: bool, **options: Any) -> None:
    """Simulate a data set, with its true parameters."""
    check_target(out, force=force)
    chosen = given(options)
    if doses and chosen.keys() - {"genes", "cells", "seed"}:
        raise click.UsageError("--doses goes with --genes, --cells and --seed only.")
    make = pyvalid.simulate_groups if chosen.keys() & {"changed", "folds"} else pyvalid.simulate
    simulation = (pyvalid.simulate_doses if doses else make)(**chosen)
    click.echo(f"{simulation}\nSaved: {simulation.save(out, force=force)}")
