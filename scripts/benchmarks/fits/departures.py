"""How stock BASiCS departs from its stated model. docs/methods/differences.md holds the results."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import psutil
from record_chains import default_data, paper_data, save_default_chain

import bridge
import pyvalid
from pyvalid.checks.crosscheck.departures import design_gap, reference_candidates
from pyvalid.checks.crosscheck.result import Crosscheck
from pyvalid.checks.validate.comparisons import Part, recorded_example
from pyvalid.data.counts import Counts
from pyvalid.engines.fitting import find_engine, prepare
from pyvalid.engines.r.chains import data_in_r
from pyvalid.engines.r.timing import pilot
from pyvalid.engines.settings import Settings
from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.summaries import unconstrained

from ..bench import Bench, Figures
from ._shared import real

_ONE_CHAIN: dict[str, Any] = {"chains": 1, "warmup": 5_000, "draws": 3_000, "thin": 8}
_GAMMA_RUN = """function(counts, batch, spikes) {
    data <- as_experiment(counts, batch, spikes)
    prior <- BASiCS::BASiCS_PriorParam(data, PriorDelta = "gamma")
    class(BASiCS::BASiCS_MCMC(data, N = 8, Thin = 2, Burn = 2, Regression = FALSE, PriorParam = prior))
}"""


def run(bench: Bench, engine: str, model: Model, counts: Counts, **settings: Any) -> Fit:
    settings |= bench.size({}, {"warmup": 100, "draws": 50, "thin": 2})
    return find_engine(engine)(model, counts, Settings(jobs=1, **settings))


def distances(fit: Fit, exact: Fit) -> pd.DataFrame:
    """How far each gene block is from the exact fit, in posterior sds on the log scale."""
    check, rows = pyvalid.crosscheck(fit, exact), {}
    for name in [name for name in ("mu", "delta", "epsilon") if name in check.parameters]:
        table = check.parameters[name]
        ours, theirs = (np.quantile(unconstrained(each, name), [0.055, 0.945], axis=(0, 1)) for each in (fit, exact))
        widths = np.nanquantile(np.diff(ours, axis=0) / np.diff(theirs, axis=0), [0.01, 0.5, 0.99])
        rows[name] = {
            "verdict": check.blocks.loc[name, "verdict"],
            "median_ess": table["first_ess"].median(),
            "means": check.blocks.loc[name, "mean_distance"],
            "means_raw": np.sqrt((table["mean_difference"] ** 2).mean()),
            "worst_1%": table["mean_difference"].abs().quantile(0.99),
            "genes_differing": int(table["differs"].sum()),
            "interval_ends_raw": np.sqrt(np.nanmean(((ours - theirs) / table["second_sd"].to_numpy()) ** 2)),
            "width_1_50_99%": " ".join(f"{width:.2f}" for width in widths),
        }
    return pd.DataFrame.from_dict(rows, orient="index").round(3)


def distances_of(pairs: dict[str, tuple[Fit, Fit]]) -> pd.DataFrame:
    return pd.concat({label: distances(*pair) for label, pair in pairs.items()}, names=["fit", "block"])


def verdicts_of(checks: dict[str, Crosscheck]) -> pd.DataFrame:
    cells = {
        label: {name: f"{row.verdict} {row.mean_distance:.2f}" for name, row in check.blocks.iterrows()}
        for label, check in checks.items()
    }
    return pd.DataFrame.from_dict(cells, orient="index").rename_axis("verdict, distance of the means")


def phi(bench: Bench) -> Figures:
    """The ESS of each block in a run of the paper's length."""
    for engine in ("basics", "basics-patched"):
        fit = run(bench, engine, *paper_data(), chains=1, warmup=10_000, draws=1_000, thin=5)
        yield fit.convergence.table()[["least_ess", "median_ess"]].rename_axis(engine)


def design(bench: Bench) -> Figures:
    """Two stock seeds and the patched sampler against gibbs, with spike-ins and regression."""
    simulation = pyvalid.simulate()
    data = simulation.model, simulation.counts
    exact, patched = run(bench, "gibbs", *data, min_ess=2_000), run(bench, "basics-patched", *data, **_ONE_CHAIN)
    first, second = (run(bench, "basics", *data, **_ONE_CHAIN, seed=seed) for seed in (0, 1))
    yield distances_of(
        {
            "basics, seed 0": (first, exact),
            "basics, seed 1": (second, exact),
            "seed 0 against seed 1": (first, second),
            "basics-patched": (patched, exact),
        }
    )
    yield verdicts_of({"basics-patched": pyvalid.crosscheck(patched, exact)})
    assert isinstance(simulation.model, Basics)
    for fit in (first, patched):
        gap = design_gap(fit, simulation.model).max()
        yield f"{fit.run.engine}: epsilon is up to {gap:.2g} from log delta less the trend at the current mu."


def locations(bench: Bench) -> Figures:
    """BASiCS with every default, against gibbs given each chain's own priors and final basis locations."""
    counts, pairs = pyvalid.simulate().counts, {}
    for seed in (0, 1):
        save_default_chain(
            path := bench.folder / "chain.rds", counts, seed=seed, iterations=bench.size(20_000, 400), thin=4
        )
        fit = pyvalid.convert(path, counts=counts)
        priors = fit.model.describe()["priors"]
        yield f"Seed {seed} ends with bases from {priors['c_min']:.2f} to {priors['c_max']:.2f}."
        pairs[f"basics, seed {seed}"] = fit, run(bench, "gibbs", fit.model, fit.counts, min_ess=2_000)
    yield distances_of(pairs)


def reference(bench: Bench) -> Figures:
    """The sd of log mu without spike-ins or regression, over that of gibbs."""
    simulation = pyvalid.simulate(spikes=0, regression=False, batches=2)
    data = simulation.model, simulation.counts
    exact = run(bench, "gibbs", *data, min_ess=2_000)
    fits = {engine: run(bench, engine, *data, **_ONE_CHAIN) for engine in ("basics", "basics-patched")}
    yield distances_of({engine: (fit, exact) for engine, fit in fits.items()})
    for fit in fits.values():
        yield candidates_of(fit, exact)


def candidates_of(fit: Fit, exact: Fit) -> str:
    ours, theirs = (unconstrained(each, "mu") for each in (fit, exact))
    ratio = ours.std(axis=(0, 1)) / theirs.std(axis=(0, 1))
    near = reference_candidates(fit.counts)
    return (
        f"{fit.run.engine}: the median sd of log mu is {np.median(ratio[near]):.2f} times the exact one for the "
        f"{near.sum()} genes nearest the mean, and {np.median(ratio[~near]):.2f} times for the other {(~near).sum()}."
    )


def gamma(bench: Bench) -> Figures:
    """Ask stock BASiCS for the Gamma prior on delta, on data with spike-ins."""
    try:
        yield f"It ran, and gave a {bridge.call(_GAMMA_RUN, **data_in_r(paper_data()[1], spikes=True))[0]}."
    except bridge.RError as error:
        yield f"BASiCS {bridge.installation().basics}: {error.reason}"


def mixture(bench: Bench) -> Figures:
    """The patched sampler against gibbs at three contaminations, and against the recorded stock chain at 0."""
    stock, fits, checks = recorded_example(), {}, {}
    assert isinstance(stock.model, Basics)
    for contamination in (0.0, 0.5, 1.0):
        model = replace(stock.model, contamination=contamination)
        fit = fits[contamination] = run(
            bench, "basics-patched", model, stock.counts, warmup=4_000, draws=2_000, thin=20
        )
        exact = run(bench, "gibbs", model, stock.counts, min_ess=1_000)
        checks[f"gibbs at {contamination:g}"] = pyvalid.crosscheck(fit, exact, false_alarm=0.001)
    checks["basics at 0"] = pyvalid.crosscheck(fits[0], stock, false_alarm=0.001)
    for one, other in combinations(fits, 2):
        # crosscheck refuses different priors, so the second fit is relabelled.
        checks[f"itself at {one:g} and {other:g}"] = pyvalid.crosscheck(
            fits[one], replace(fits[other], model=fits[one].model)
        )
    yield verdicts_of(checks)


def speed(bench: Bench) -> Figures:
    """CPU time for an iteration of the patched sampler over that of stock BASiCS: the median of three pairs of runs."""
    variants: dict[str, dict[str, Any]] = {
        "contamination 0": {"regression": False},
        "contamination 0.5": {"regression": False, "contamination": 0.5},
        "regression": {},
        "no spike-ins": {"spikes": 0, "regression": False},
        "no spike-ins, regression": {"spikes": 0},
    }

    def cpu_seconds() -> float:
        return sum(sum(worker.cpu_times()[:2]) for worker in psutil.Process().children())

    def each(model: Basics, counts: Counts, patched: bool) -> float:
        iterations = bench.size(15_000 if len(counts.genes) <= 100 else 400, 100)
        return pilot(model, counts, iterations, chains=1, patched=patched, clock=cpu_seconds)[1]

    table: dict[str, dict[str, str]] = {name: {} for name in variants}
    for genes, cells in [(100, 50), (1_000, 100)][: bench.size(2, 1)]:
        for name, options in variants.items():
            model, counts = default_data(genes=genes, cells=cells, **options)
            assert isinstance(model, Basics)
            stock = replace(model, contamination=0)
            pairs = np.array([[each(stock, counts, False), each(model, counts, True)] for _ in range(3)])
            ratio = np.median(pairs[:, 1] / pairs[:, 0])
            table[name][f"{genes} x {cells}"] = f"{ratio:.2f} of {1e3 * np.median(pairs[:, 0]):.2f} ms"
    yield pd.DataFrame.from_dict(table, orient="index").rename_axis("variant")


def on_real(label: str, sample: tuple[int, int], length: dict[str, int], engines: list[str], bench: Bench) -> Figures:
    """One chain of each engine against gibbs, beside a second run of gibbs, in a sample of so many genes and cells."""
    (genes, cells), (source, options) = sample, real(bench, label)
    model, counts, _ = prepare(source, None, options)
    assert isinstance(model, Basics)
    part = Part.choose(model, counts, genes=genes, cells=cells, seed=0)
    yield f"{part.model}; {part.counts}."
    exact, again = (run(bench, "gibbs", part.model, part.counts, seed=seed) for seed in (0, 1))
    fits = {"gibbs, another seed": again}
    for engine in engines:
        fits[engine] = run(bench, engine, part.model, part.counts, chains=1, thin=4, **length)
    yield distances_of({label: (fit, exact) for label, fit in fits.items()})
    yield "\n".join(pyvalid.crosscheck(fits["basics"], exact).known_causes)
    if not part.model.spikes:
        for fit in fits.values():
            yield candidates_of(fit, exact)


def measure(bench: Bench) -> Figures:
    simulated = {case.__name__: case for case in (phi, design, locations, reference, gamma, mixture, speed)}
    grun = partial(on_real, "Grün 2i", (0, 0), {"warmup": 1500, "draws": 1000}, ["basics"])
    kang = partial(on_real, "Kang CD4 T", (400, 300), {"warmup": 3000, "draws": 2000}, ["basics", "basics-patched"])
    return bench.each({**simulated, "grun": grun, "kang": kang})
