"""The fits that ``validate`` compares with ours: NUTS and real BASiCS, on a part of the data that R can manage."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

import bridge
from pyvalid.checks.crosscheck.result import Crosscheck
from pyvalid.checks.crosscheck.run import crosscheck
from pyvalid.checks.validate import R_ITERATIONS
from pyvalid.checks.verdicts import main_blocks
from pyvalid.data.counts import Counts
from pyvalid.data.filters import filter_counts
from pyvalid.engines.fitting import find_engine
from pyvalid.engines.r import patched, stock
from pyvalid.engines.settings import Engine, Settings
from pyvalid.models.basics.model import Basics
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.report.verdict import Verdict, worst
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.progress import say

# BASiCS's time follows the matrix entries times the iterations. Each of its runs gets about this much, within limits.
_R_WORK = 1.5e9
_R_DRAWS = 2_000


def recorded_example() -> Fit:
    """A long chain from real BASiCS on simulated data of the paper's size. It holds those data and their model."""
    return load_fit(Path(__file__).with_name("example.nc"))


@dataclass(frozen=True, eq=False)
class Part:
    """The genes and cells that both sides fit, with the model resolved on them."""

    model: Basics
    counts: Counts

    @classmethod
    def choose(cls, model: Basics, counts: Counts, *, genes: int, cells: int, seed: int) -> "Part":
        """A random sample. A limit of 0 keeps everything."""
        rng, sizes = np.random.default_rng(seed), counts.matrix.shape
        rows, columns = (
            np.sort(rng.choice(size, min(most or size, size), replace=False))
            for size, most in zip(sizes, (genes, cells), strict=True)
        )
        if (len(rows), len(columns)) == sizes:
            return cls(model.resolve(counts), counts)
        part = filter_counts(counts.select(genes=rows, cells=columns)).counts
        if not len(part.genes) or len(part.cells) < 2:
            raise InputError("The sample for the comparisons has too few counts. Raise `r_genes` or `r_cells`.")
        priors = model.priors.select(counts.genes.get_indexer(part.genes), counts.cells.get_indexer(part.cells))
        model = replace(model, priors=priors, unpinned=())
        return cls(model.resolve(part), part)


@dataclass(frozen=True, eq=False)
class Crosschecks:
    """Our fit of a Part against those of other samplers."""

    nuts: Crosscheck
    """Against a second sampler, on the user's model: nuts, unless that is the first."""
    control: Crosscheck | None
    """Against R, on the one variant whose posterior BASiCS does sample: spike-ins and no regression.

    With a contamination R's side is basics-patched, which is always exact.
    """
    stock: Crosscheck | None
    """Against R, on the user's model. It is ``control`` itself where that is the user's model."""
    without_r: str | None = None
    """Why R did not run, if it did not. Then ``stock`` is against a recorded chain, if there is one."""

    @property
    def by_name(self) -> dict[str, Crosscheck]:
        """Each one that was made, once."""
        made = {"nuts": self.nuts, "basics": self.stock, "control": self.control is not self.stock and self.control}
        return {name: check for name, check in made.items() if check}

    @property
    def refuted(self) -> set[str]:
        """The blocks in which an exact sampler finds another posterior."""
        return {name for check in (self.nuts, self.control) if check for name in check.with_verdict("fail")}

    @property
    def stock_verdict(self) -> Verdict | None:
        """Does BASiCS agree? Any block can say no, but it mixes too slowly for a yes on more than the genes'."""
        if self.stock is None:
            return None
        genes = main_blocks(self.stock.fits[0].model.parameters)
        return "fail" if self.stock.verdict == "fail" else worst(self.stock.blocks.loc[genes, "verdict"])


def second_opinion(part: Part, engine: str, settings: Settings) -> Fit:
    """A fit by another sampler than the ``engine`` of ours."""
    longer = replace(_of_others(settings), chains=2, min_ess=1.5 * settings.min_ess)
    return find_engine("gibbs" if engine == "nuts" else "nuts")(part.model, part.counts, longer)


def _of_others(settings: Settings) -> Settings:
    return Settings(seed=settings.seed + 1, jobs=settings.jobs, progress=settings.progress)


def compare(
    ours: Fit, second: Fit, engine: Engine, settings: Settings, iterations: int | None, recorded: Fit | None
) -> Crosschecks:
    """Compare ``ours``, a fit of a Part, with the ``second_opinion`` and with R's."""
    model, counts, shared = cast(Basics, ours.model), ours.counts, _of_others(settings)
    nuts = crosscheck(ours, second)
    control_model = replace(model, regression=False) if model.spikes and model.regression else None
    try:
        run_r = _plan_r([model, *filter(None, [control_model])], counts, shared, iterations)
        theirs = crosscheck(ours, run_r(model))
        if control_model is None:
            return Crosschecks(nuts, theirs if model.spikes or model.contamination else None, theirs)
        return Crosschecks(nuts, crosscheck(engine(control_model, counts, settings), run_r(control_model)), theirs)
    except (InputError, EngineError) as error:  # our own fit is still worth its report
        say(f"R did not run. {error}", show=settings.progress)
        old = None if recorded is None else crosscheck(ours, recorded)
        return Crosschecks(nuts, old, old, str(error))


def _plan_r(models: list[Basics], counts: Counts, shared: Settings, iterations: int | None) -> Callable[[Basics], Fit]:
    """Say how long R will take for these models, and give the function that runs one."""
    if not (found := bridge.installation()).can_run_basics:
        raise EngineError(f"{found.problem} `pyvalid doctor` names the fix.")
    iterations = iterations or int(np.clip(_R_WORK / np.prod(counts.matrix.shape), *R_ITERATIONS))
    warmup = min(iterations // 2, max(10_000, iterations // 10))
    thin = max(2, (iterations - warmup) // _R_DRAWS)
    settings = replace(shared, warmup=warmup // thin * thin, thin=thin, draws=(iterations - warmup) // thin)
    module = patched if models[0].contamination else stock
    seconds = sum(module.estimate_seconds(model, counts, settings) for model in models)
    time = f"{seconds:.0f} seconds" if seconds < 90 else f"{seconds / 60:,.0f} minutes"
    runs = f"{len(models)} runs" if len(models) > 1 else "one run"
    say(f"The R side will take about {time}: {runs} of {iterations:,} iterations on {counts}.", show=shared.progress)
    return lambda model: module.sample(model, counts, settings)
