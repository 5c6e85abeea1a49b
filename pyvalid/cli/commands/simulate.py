from pathlib import Path
from typing import Any

import click

import pyvalid
from pyvalid.cli.analysis_options import fold_option
from pyvalid.cli.options import given, model_options, option, output, seed_option, together
from pyvalid.models import SIZES
from pyvalid.models.perturbation import SIMULATED_CELLS, SIMULATED_GENES
from pyvalid.support.files import check_target

size_options = together(
    option("--genes", type=int, shown=SIZES["genes"], help="Number of genes."),
    option("--cells", type=int, shown=SIZES["cells"], help="Number of cells."),
    option("--spikes", type=int, shown=SIZES["spikes"], help="Number of spike-ins; 0 for the model without them."),
    option("--batches", type=int, shown=SIZES["batches"], help="Number of batches."),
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
@click.option("--subjects", type=int, help="Make two conditions, with this many donors in all, who differ.")
@click.option(
    "--doses", is_flag=True, help=f"Make {SIMULATED_GENES} genes in {SIMULATED_CELLS} cells that respond to a dose."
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
    make = pyvalid.simulate_groups if chosen.keys() & {"changed", "folds", "subjects"} else pyvalid.simulate
    simulation = (pyvalid.simulate_doses if doses else make)(**chosen)
    click.echo(f"{simulation}\nSaved: {simulation.save(out, force=force)}")
