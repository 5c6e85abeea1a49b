"""The speed figures of docs/guide/perturbation.md and docs/methods/reproduce-vi.md. Run it on a quiet Linux machine.

    .venv/bin/python scripts/benchmark_vi.py study [--share 0.2]
    .venv/bin/python scripts/benchmark_vi.py screen

Every time is of a whole process, with an empty compilation cache.
"""

import json
import resource
import tempfile
from pathlib import Path

import click
import numpy as np
from timing import Timed, timed

import pyvalid

OURS = """
import json, sys, pyvalid
counts, wanted, reached = pyvalid.simulate_doses().counts, json.loads(sys.argv[1]), {}
for response, ess in wanted.items():
    options = {"model": pyvalid.Perturbation(response, preset="paper"), "progress": False}
    reached[response] = pyvalid.fit(counts, engine="nuts", min_ess=max(ess, 100), **options).convergence.least_ess
    pyvalid.fit(counts, engine="vi", guide="mean-field", **options)
print(json.dumps(reached))
"""


def measure(label: str, arguments: list[object]) -> tuple[Timed, float]:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, run = cpu(), timed(arguments)
    click.echo(f"{label}: {run.seconds:,.1f} s, {cpu() - before:,.1f} CPU s, {run.memory}. {run.output.strip()}")
    return run, cpu() - before


@click.group()
def main() -> None:
    """Time the perturbation models."""


@main.command()
@click.option("--share", default=1.0, help="Of the paper's NUTS iterations. A shorter run favours the plain script.")
def study(share: float) -> None:
    """Three models by NUTS and VI, against a plain NumPyro script, to at least its least ESS in each."""
    counts = pyvalid.simulate_doses().counts
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch) / "data.npz"
        np.savez(data, counts=counts.matrix.toarray(), p=pyvalid.Perturbation(library="library").design(counts)[0])
        script = Path(__file__).with_name("plain_perturbation.py")
        plain, plain_cpu = measure("plain NumPyro", [script, data, round(1000 * share), round(2000 * share)])
    ours, our_cpu = measure("pyvalid", ["-c", OURS, plain.output])
    wanted, reached = json.loads(plain.output), json.loads(ours.output)
    if short := [name for name in wanted if not reached[name] >= wanted[name]]:
        raise click.ClickException(f"pyvalid did not reach the plain script's ESS for {', '.join(short)}.")
    click.echo(f"{plain.seconds / ours.seconds:.1f} times as fast, and {plain_cpu / our_cpu:.1f} times in CPU time.")


@main.command()
@click.option("--genes", multiple=True, type=int, default=[250, 1000, 2000], show_default=True)
def screen(genes: tuple[int, ...]) -> None:
    """The VI screen of three models in 2,000 cells, before any reruns, with its report."""
    with tempfile.TemporaryDirectory() as scratch:
        for size in genes:
            data = pyvalid.simulate_doses(genes=size, cells=2000).save(Path(scratch) / f"{size}.h5ad")
            options = ["--dose", "dose", "--engine", "vi", "--quiet", "--out", data.with_suffix("")]
            measure(f"{size:,} genes", ["-m", "pyvalid", "perturb", data, *options])


if __name__ == "__main__":
    main()
