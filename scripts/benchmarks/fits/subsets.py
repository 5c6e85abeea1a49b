"""What BASiCS's divide and conquer (NSubsets) does to the posterior, and why.

BASiCS runs as its users run it, with its own start and limits. docs/methods/differences.md holds the results.
"""

import numpy as np
import pandas as pd
from record_chains import default_data

import bridge
import pyvalid
from pyvalid.engines.r.chains import data_in_r, using_r
from pyvalid.models.basics.model import Basics

from ..bench import Bench, Figures

# With `mend`, the compiled sampler is handed each cell's total count over the exponent that its step for nu then
# multiplies that total by. Nothing else uses the total, and nothing else changes.
_RUN = """function(counts, batch, spikes, mu_mu, regression, subsets, mend, N) {
    data <- as_experiment(counts, batch, spikes)
    if (mend) {
        undo <- quote(sumByGeneAll <- sumByGeneAll / cellExponent)
        trace(".BASiCS_MCMCcpp", undo, where = asNamespace("BASiCS"), print = FALSE)
        on.exit(untrace(".BASiCS_MCMCcpp", where = asNamespace("BASiCS")))
    }
    set.seed(1)
    chain <- BASiCS::BASiCS_MCMC(
        data, N = N, Thin = 4, Burn = N * 2 / 3, Regression = regression,
        PriorParam = BASiCS::BASiCS_PriorParam(data, mu.mu = mu_mu), PrintProgress = FALSE,
        NSubsets = subsets, SubsetBy = "gene", BPPARAM = BiocParallel::SerialParam()
    )
    ordered_draws(chain, data)
}"""
# A proposal that hardly moves must always be accepted.
_THETA_STEP = """function(exponent) {
    set.seed(1)
    mean(replicate(200, basics_steps()$.thetaUpdateBatch(
        theta0 = 1.5, prop_var = 1e-20, BatchDesign = matrix(1, 50), BatchSizes = 50, s = rep(1, 50), nu = rep(1, 50),
        a_theta = 1, b_theta = 1, n = 50, nBatch = 1, exponent = exponent, mintol = 1e-4
    )[, 2]))
}"""
_RUNS = {"whole": (1, False), "2 subsets": (2, False), "2 subsets, total mended": (2, True)}


def shifts(regression: bool, runs: list[str], iterations: int) -> pd.DataFrame:
    """For each run and block, the median over its parameters of the posterior mean less that of gibbs, in its sds."""
    _, counts = default_data(regression=regression)
    model = Basics.from_options(spikes=True, regression=regression, priors={"b_s": 1.0}).resolve(counts)
    exact = pyvalid.fit(counts, model=model, no_filter=True, progress=False, jobs=1)
    rows = {}
    for label in runs:
        subsets, mend = _RUNS[label]
        given = {"mu_mu": model.priors.mu_mu, "regression": regression, "subsets": subsets, "mend": mend}
        draws = bridge.call(_RUN, **data_in_r(counts, spikes=True), **given, N=iterations)
        row = {"median nu": np.median(draws["nu"])}
        for name in ("mu", "delta", "nu", "theta"):
            ours = np.log(np.concatenate(exact.flat(name)))
            shift = np.log(draws[name]).mean(axis=0) - ours.mean(axis=0)
            row[name] = np.nanmedian(shift / ours.std(axis=0))
            if name in ("mu", "theta"):
                row[f"{name} fold"] = np.exp(np.median(shift))
        rows[f"{model}: {label}"] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def measure(bench: Bench) -> Figures:
    iterations = bench.size(6000, 60)
    with using_r():
        tables = [shifts(False, list(_RUNS), iterations), shifts(True, ["2 subsets"], iterations)]
        yield pd.concat(tables).rename_axis("run")
        for exponent in (1, 0.5):
            accepted = bridge.call(_THETA_STEP, exponent=exponent)[0]
            yield f"With an exponent of {exponent}, theta's step accepts {accepted:.0%} of moves of size 1e-10."
