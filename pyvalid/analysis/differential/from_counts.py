"""The default tests of two fits: their counts go through the multi-sample model, with batches as the subjects."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.analysis.calls import efdr
from pyvalid.analysis.calls.changes import Outcome
from pyvalid.analysis.compare.decision import Testing
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.differential.from_draws import AlignedFits
from pyvalid.analysis.draws import mean_size_factors
from pyvalid.data.counts import Counts
from pyvalid.study.run import fit_in_memory
from pyvalid.support.errors import InputError
from pyvalid.support.provenance import stamp


def sample_outcomes(aligned: AlignedFits, offset: float) -> tuple[dict[str, Outcome], GroupComparison]:
    """The three tests of every gene whose counts both fits know, even if one fit's filter removed it."""
    fits, labels = aligned.fits, aligned.labels
    known = [fit.counts.unfiltered() for fit in fits]
    places = np.array([counts.genes.get_indexer(aligned.genes) for counts in known])
    usable = (places >= 0).all(axis=0) & (aligned.places >= 0).any(axis=0)
    factors = [mean_size_factors(fit) for fit in fits]
    # The median of ratios is taken sample by sample. The other offsets keep the fits' own scales.
    given = None if aligned.criteria.offset == "ratios" else np.concatenate([factors[0] * offset, factors[1]])
    try:
        study = fit_in_memory(
            _side_by_side(aligned, known, places[:, usable]),
            condition="group",
            subject="batch",
            reference=labels[1],
            size_factors=given,
        )
    except InputError as error:
        raise InputError(f'{error} BASiCS\'s rule, `change_prior="basics"`, needs only the draws.') from None
    testing = Testing(thresholds=aligned.criteria, chosen=aligned.genes[usable].isin(aligned.chosen))
    comparison = GroupComparison(stamp(study), study.group(), testing)
    second = comparison.samples[comparison.samples["condition"] == labels[1]]
    unit = np.average(second["size_factor"], weights=second["cells"]) / factors[1].mean()
    outcomes = {}
    for test, outcome in comparison.outcomes.items():
        table = outcome.table.drop(columns=["symbol", "call"], errors="ignore").reindex(aligned.genes)
        table["tail_prob"] = aligned.tails(test, offset)[1]
        if test == "mean":  # on the scale of the second fit's mu
            table[["first", "second"]] *= unit
        own = [(reason, (table["reason"] == reason).to_numpy()) for reason in outcome.untested.index]
        obstacles = [*aligned.unlisted(places < 0), *own, (efdr.LOW_ESS, aligned.unmixed(test))]
        outcomes[test] = aligned.outcome(test, table, obstacles)
    return outcomes, comparison


def _side_by_side(aligned: AlignedFits, known: list[Counts], places: NDArray[np.intp]) -> Counts:
    """Both groups' cells, with the genes at these (fit, gene) places."""
    group = np.repeat(aligned.labels, [len(counts.cells) for counts in known])
    genes, symbols = known[0].genes[places[0]], aligned.symbols
    return Counts.from_arrays(
        sparse.hstack([counts.matrix[at] for counts, at in zip(known, places, strict=True)], format="csr"),
        genes=genes,
        cells=group + ": " + np.concatenate([counts.cells.to_numpy(str) for counts in known]),
        cell_table=pd.DataFrame({"group": group, "batch": np.concatenate([counts.batch for counts in known])}),
        gene_table=None if symbols is None else symbols.reindex(genes).to_frame("symbol"),
    )
