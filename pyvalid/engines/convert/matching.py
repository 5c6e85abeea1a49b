"""Finding the genes and cells of someone's draws in the counts, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.engines.convert.saved_chain import SavedChain
from pyvalid.posterior.missing_counts import covering, known_counts
from pyvalid.support.errors import InputError, some

_SAME_COUNTS = "Give the counts that the draws were fitted to."
_PLENTY = 100


def counts_of(chain: SavedChain, counts: Counts) -> Counts:
    """The counts of the chain's genes and cells, in its order and with its batches. Some genes may have none."""
    genes = positions("gene", chain.genes, counts.genes, may_lack=True)
    counts = counts.select(genes=genes[genes >= 0], cells=positions("cell", chain.cells, counts.cells))
    if not np.array_equal(pd.factorize(chain.batch)[0], counts.batch_codes):
        if len(counts.batches) > 1:
            raise InputError("The counts' batches are not the chain's. Leave out `batch`: its labels give them.")
        counts = replace(counts, batch=chain.batch)
    if "phi" not in chain.draws:
        counts = counts.without_spikes()
    elif not counts.has_spikes:
        raise InputError("The chain has phi, so it was fitted with spike-ins, but the counts have none.")
    elif chain.description:
        counts = counts.select(spikes=positions("spike-in", chain.description["spike_ins"], counts.molecules.index))
    else:
        counts = counts.select(spikes=counts.spike_counts.any(axis=1))  # BASiCS refuses the others.
    return covering(counts, chain.genes)


def positions(kind: str, wanted: Sequence[str], names: pd.Index, *, may_lack: bool = False) -> NDArray[np.intp]:
    """Where each wanted name is. With ``may_lack``, -1 for some of them is no error."""
    found = names.get_indexer(wanted)
    missing = found < 0
    if missing.any() and list(wanted) == [f"{kind.title()}{number + 1}" for number in range(len(names))]:
        return np.arange(len(names))  # R had no names, and numbered them.
    if missing.all() if may_lack else missing.any():
        raise InputError(
            f"The counts lack {missing.sum():,} of the chain's {len(wanted):,} {kind}s: "
            f"{some(np.array(wanted)[missing])}. They have {some(names, 3)}. {_SAME_COUNTS}"
        )
    return found


def misfits(counts: Counts, draws: Mapping[str, NDArray]) -> list[str]:
    """Names can match while the numbers do not: another layer, or other spike-in amounts. Draws are (draw, ...)."""
    known = known_counts(counts)
    if not len(known.genes):
        return []
    mu, nu = (np.median(draws[name], axis=0) for name in ("mu", "nu"))
    kappa = np.median(draws["nu"] * draws["phi"], axis=0) if "phi" in draws else nu
    seen, expected = known.matrix.sum(axis=1), mu[counts.genes.isin(known.genes)] * kappa.sum()
    ratios = {"genes": seen.sum() / expected.sum()}
    if "phi" in draws:
        ratios["spike-ins"] = known.spike_counts.sum() / (known.molecules.sum() * nu.sum())
    notes = [
        f"The {what} have {ratio:.2g} times the total count that the chain predicts. {_SAME_COUNTS}"
        for what, ratio in ratios.items()
        if ratio < 0.5 or ratio > 2
    ]
    # A total of 100 has a Poisson error of 10%, so few such genes are off by a factor of 2 from their own estimate.
    plenty = np.maximum(seen, expected) >= _PLENTY
    off = plenty & ((seen > 2 * expected) | (expected > 2 * seen))
    if not notes and off.sum() > plenty.sum() / 4:
        notes.append(
            f"{off.sum():,} of the {plenty.sum():,} abundant genes have under half or over twice the count that the "
            f"draws predict. {_SAME_COUNTS} If the draws do not name the genes, those must be in the sampler's order."
        )
    return notes
