"""What every part is given, and how its results are printed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import click
import pandas as pd

from pyvalid.cli.reporting import print_table

SEEDS = 200, 210
"""No constant of the method was chosen on these."""

type Figures = Iterator[pd.DataFrame | str]


@dataclass(frozen=True)
class Bench:
    """The command line of the benchmark, for one part."""

    data: Path
    folder: Path
    """For the part's own files. It is empty, and is removed afterwards, unless --keep is given."""
    seeds: range
    peers: Path | None = None
    plant: Path | None = None
    brief: bool = False
    case: str | None = None
    earlier: Path | None = None

    def cases[T](self, cases: Mapping[str, T]) -> Mapping[str, T]:
        """The one that was named after the part, or else all."""
        if self.case is None:
            return cases
        if self.case not in cases:
            raise click.UsageError(f"There is no case {self.case!r}. The cases are: {', '.join(cases)}.")
        return {self.case: cases[self.case]}

    def each(self, cases: Mapping[str, Callable[["Bench"], Figures]]) -> Figures:
        """The figures of those ``cases``."""
        for work in self.cases(cases).values():
            yield from work(self)

    def size[T](self, full: T, brief: T) -> T:
        return brief if self.brief else full


def run(module: str, bench: Bench) -> None:
    for figure in import_module(module).measure(bench):
        click.echo(figure) if isinstance(figure, str) else print_table(figure)
