"""Does real BASiCS find the means and over-dispersions that a study holds for one of its samples?

Within one sample the two models have the same likelihood. BASiCS is given only the counts, so it finds its own size
factors, and the means are compared up to one common factor. It runs unmodified and without its regression, whose
sampler is not exact. Its other departure without spike-ins only lengthens the tails of mu, and medians are compared.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.checks.lists.finding import Finding
from pyvalid.checks.verdicts import USABLE_ESS
from pyvalid.engines.r import stock
from pyvalid.engines.settings import Settings
from pyvalid.models.basics.model import Basics
from pyvalid.posterior.diagnostics import bulk_ess_and_rhat
from pyvalid.study.fit import StudyFit
from pyvalid.study.group import GroupFit
from pyvalid.support.errors import InputError

SDS, LEAST_AGREEING, TYPICAL_RATIO = 2, 0.9, 1.5
"""So many of the genes must agree within so many sds, and the typical gene's two deltas within that fold."""
_GENES, _FEWEST_GENES, _CELLS, _MOST_CELLS = 100, 10, 150, 400
_LEAST_COUNTS = 30
# Where either side's sd of log delta is above this, the priors speak louder than the counts.
_LARGEST_SD = 0.7
_WIDE_PRIORS = {"s2_mu": 4.0, "s2_delta": 4.0}
_RUN: dict[str, Any] = {"chains": 1, "warmup": 2000, "draws": 1000, "thin": 4}


def ask(study: StudyFit, fit: GroupFit, rng: np.random.Generator, progress: bool) -> Finding:
    """In the sample whose size is nearest to 150 cells, for up to 100 genes that have enough counts in it."""
    if fit.tally.covariates is not None:
        raise InputError("The study is adjusted for properties of cells, which BASiCS cannot do.")
    sample = int(np.abs(np.log(fit.tally.cells / _CELLS)).argmin())
    cells = np.sort(rng.permutation(np.flatnonzero(fit.sample == sample))[:_MOST_CELLS])
    enough = fit.tally.totals[:, sample] * len(cells) / fit.tally.cells[sample] >= _LEAST_COUNTS
    # BASiCS would believe a stray count that the study censors.
    enough &= fit.tally.censored[:, fit.sample == sample].sum(axis=1) == 0
    if len(genes := np.sort(rng.permutation(np.flatnonzero(enough))[:_GENES])) < _FEWEST_GENES:
        raise InputError(f"Under {_FEWEST_GENES} genes have {_LEAST_COUNTS} counts in the cells of one subject.")
    part = study.group_counts(fit, genes).select(cells=cells)
    part = part.select(cells=part.matrix.sum(axis=0) > 0)
    model = Basics.from_options(spikes=False, regression=False, priors=_WIDE_PRIORS).resolve(part)
    draws = stock.sample(model, part, Settings(seed=int(rng.integers(2**31)), progress=progress, **_RUN)).draws

    tally, found = fit.tally, fit.estimates
    # BASiCS knows nothing of ambient RNA, so ours are taken as the counts have them.
    ours = {
        "mu": ((found.mean.own + tally.log_kept)[genes, sample], found.mean.own_sd[genes, sample]),
        "delta": (found.dispersion.own[genes, sample], found.dispersion.own_sd[genes, sample]),
    }
    tables = {name: _compare(name, *ours[name], np.log(draws[name].to_numpy())).set_axis(part.genes) for name in ours}
    rows = pd.DataFrame.from_dict({name: _judge(table) for name, table in tables.items()}, orient="index")
    details = pd.concat(tables, names=["parameter"]).reset_index("parameter")
    return Finding(rows.rename_axis("parameter"), details, f"{len(part.cells):,} cells of {fit.design.samples[sample]}")


def _compare(name: str, ours: NDArray, our_sd: NDArray, draws: NDArray) -> pd.DataFrame:
    """All are logs, and ``draws`` are (chain, draw, gene)."""
    theirs, low, high = np.quantile(draws, [0.5, 0.16, 0.84], axis=(0, 1))
    their_sd = (high - low) / 2
    if name == "mu":
        theirs += np.median(ours - theirs)
    usable = (np.maximum(our_sd, their_sd) <= _LARGEST_SD) & (bulk_ess_and_rhat(draws)[0] >= USABLE_ESS)
    distance = (ours - theirs) / np.hypot(our_sd, their_sd)
    return pd.DataFrame({"pyvalid": np.exp(ours), "basics": np.exp(theirs), "distance": distance, "usable": usable})


def _judge(table: pd.DataFrame) -> dict[str, Any]:
    used = table[table["usable"]]
    agreeing, ratio = (used["distance"].abs() <= SDS).mean(), (used["pyvalid"] / used["basics"]).median()
    agrees = agreeing >= LEAST_AGREEING and 1 / TYPICAL_RATIO <= ratio <= TYPICAL_RATIO
    verdict = "inconclusive" if len(used) < _FEWEST_GENES else "pass" if agrees else "fail"
    return {"verdict": verdict, "genes": len(used), "agreeing": agreeing, "typical_ratio": ratio}
