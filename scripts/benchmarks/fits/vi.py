"""The time of the perturbation models: beside a plain NumPyro script, and as a screen of many genes."""

import json
from pathlib import Path

import click
import numpy as np

import pyvalid

from ..bench import Bench, Figures
from ..timing import timed

# Of the paper's NUTS iterations. A shorter run favours the plain script.
SHARE = 0.15
_SMALL = {"genes": 10, "cells": 60}
OURS = """
import json, sys, pyvalid
counts, wanted, reached = pyvalid.simulate_doses(**json.loads(sys.argv[2])).counts, json.loads(sys.argv[1]), {}
for response, ess in wanted.items():
    options = {"model": pyvalid.Perturbation(response, preset="paper"), "progress": False}
    reached[response] = pyvalid.fit(counts, engine="nuts", min_ess=max(ess, 100), **options).convergence.least_ess
    pyvalid.fit(counts, engine="vi", guide="mean-field", **options)
print(json.dumps(reached))
"""


def study(bench: Bench) -> Figures:
    """Three models by NUTS and VI, against a plain NumPyro script, to at least its least ESS in each."""
    counts, data = pyvalid.simulate_doses(**bench.size({}, _SMALL)).counts, bench.folder / "data.npz"
    np.savez(data, counts=counts.matrix.toarray(), p=pyvalid.Perturbation(library="library").design(counts)[0])
    script, warmup = Path(__file__).with_name("_plain_perturbation.py"), bench.size(round(1000 * SHARE), 10)
    plain = timed([script, data, warmup, 2 * warmup])
    yield f"plain NumPyro: {plain}. {plain.output.strip()}"
    ours = timed(["-c", OURS, plain.output, json.dumps(bench.size({}, _SMALL))])
    yield f"pyvalid: {ours}. {ours.output.strip()}"
    wanted, reached = json.loads(plain.output), json.loads(ours.output)
    if short := [name for name in wanted if not reached[name] >= wanted[name]]:
        raise click.ClickException(f"pyvalid did not reach the plain script's ESS for {', '.join(short)}.")
    cpu = plain.cpu_seconds / ours.cpu_seconds
    yield f"{plain.seconds / ours.seconds:.1f} times as fast, and {cpu:.1f} times in CPU time."


def screen(bench: Bench) -> Figures:
    """The VI screen of three models in 2,000 cells, before any reruns, with its report."""
    for genes in bench.size([250, 1000, 2000], [20]):
        simulation = pyvalid.simulate_doses(genes=genes, cells=bench.size(2000, 100))
        data = simulation.save(bench.folder / f"{genes}.h5ad", force=True)
        options = ["--dose=dose", "--engine=vi", "--quiet", "--force", "--out", data.with_suffix("")]
        yield f"{genes:,} genes: {timed(['-m', 'pyvalid', 'perturb', data, *options])}"


def measure(bench: Bench) -> Figures:
    return bench.each({"study": study, "screen": screen})
