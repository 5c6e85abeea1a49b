"""Measure the figures in pyvalid's documentation.

DATA is the folder of real counts that docs/methods/benchmarks.md describes. With no PART, those about lists of genes
are run. PART:CASE runs one case of a part, such as planted:pig_airway.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from benchmarks import DEFAULT, PARTS, summary
from benchmarks.bench import SEEDS, Bench, run

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(help=__doc__, epilog="\b\nParts:\n" + "\n".join(f"  {name:<14}{summary(name)}" for name in PARTS))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, metavar="[PART]...")
@click.option("--peers", type=_FILE, metavar="PYTHON", help="An interpreter that has PyDESeq2, memento-de or scanpy.")
@click.option("--plant", type=_FILE, help="Plant changes in variability with plant(data, subject, seed, paired) here.")
@click.option("--earlier", type=_FILE, metavar="PYTHON", help="An interpreter with an earlier pyvalid, to time too.")
@click.option("--seeds", nargs=2, type=int, default=SEEDS, show_default=True, help="The first, and one past the last.")
@click.option("--keep", type=click.Path(path_type=Path), help="A folder for large files and for work to resume.")
@click.option("--brief", is_flag=True, help="One seed and the least sizes: a trial of the parts, not a measurement.")
def main(
    data: Path,
    parts: tuple[str, ...],
    peers: Path | None,
    plant: Path | None,
    earlier: Path | None,
    seeds: tuple[int, int],
    keep: Path | None,
    brief: bool,
) -> None:
    chosen = [part.partition(":") for part in parts or DEFAULT]
    if unknown := [name for name, _, _ in chosen if name not in PARTS]:
        raise click.UsageError(f"There is no part {unknown[0]!r}. The parts are: {', '.join(PARTS)}.")
    if not (each := range(*seeds)[: 1 if brief else None]):
        raise click.UsageError("--seeds takes the first seed, and one past the last.")
    for name, _, case in chosen:
        click.secho(f"{name}: {summary(name)}", bold=True)
        began = time.perf_counter()
        with TemporaryDirectory() as scratch:
            folder = keep / name if keep else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            run(PARTS[name], Bench(data, folder, each, peers, plant, brief, case or None, earlier))
        click.echo(f"{name} took {time.perf_counter() - began:,.0f} s.\n", err=True)


if __name__ == "__main__":
    main()
