"""What can be done with a converted fit that lacks its counts, or holds only some of its cells or genes.

The draws of such an excerpt rest on data that it does not hold. A refit of what it does hold has another posterior, so
a check that compared the two would accuse a right chain of being wrong.
"""

from dataclasses import replace

import pandas as pd

from pyvalid.posterior.fit import Fit
from pyvalid.posterior.missing_counts import SUPPLY_COUNTS, MissingCounts, known_counts
from pyvalid.support.errors import InputError


def has_counts(fit: Fit) -> bool:
    """Whether every gene of the fit has its counts."""
    return not isinstance(fit.counts, MissingCounts)


def excerpt_of(fit: Fit) -> str | None:
    """``"cell"`` or ``"gene"`` if the fit is known to hold only some of those that it was fitted to."""
    return fit.run.details.get("excerpt")


def with_counts(fit: Fit, purpose: str) -> Fit:
    """The part of a fit that has counts, for work on one gene at a time. ``purpose`` names the work in an error."""
    if not isinstance(fit.counts, MissingCounts):
        return fit
    if not len(fit.counts.known.genes):
        require_whole(fit, purpose)
    note = f"The fit has {fit.counts.shortfall}, so {purpose} leaves them out."
    return replace(fit.select(fit.counts.known.genes), run=replace(fit.run, notes=(*fit.run.notes, note)))


def require_whole(fit: Fit, purpose: str) -> None:
    """Refuse a fit that does not hold all the data behind its draws. ``purpose`` names the work that needs them."""
    if dim := excerpt_of(fit):
        raise InputError(
            f"{purpose} needs all the counts behind the draws, but this chain holds only {fit.draws.sizes[dim]:,} of "
            f"the {dim}s that it was fitted to. Convert the whole chain. summary, crosscheck, variable and "
            "differential do run on this one."
        )
    if isinstance(fit.counts, MissingCounts):
        raise InputError(f"{purpose} needs the counts, but this fit has {fit.counts.shortfall}. {SUPPLY_COUNTS}")


def shared_part(first: Fit, second: Fit) -> tuple[Fit, Fit]:
    """Two fits over the same genes and cells, in the same order, so that their draws can be compared.

    Ordinary fits come back as they are. Otherwise, whatever still differs is named by ``first.counts.difference``.
    """
    fits = first, second
    if all(has_counts(fit) and not excerpt_of(fit) for fit in fits):
        return fits
    for fit, other in (fits, fits[::-1]):
        dim = excerpt_of(fit)
        if dim and not excerpt_of(other) and other.counts.coords[dim].isin(fit.counts.coords[dim]).all():
            raise InputError(
                f"One chain holds only {fit.draws.sizes[dim]:,} of the {dim}s that it was fitted to, and the other is "
                f"a fit of no more than those, so their posteriors should differ. Compare it with a fit of every {dim}."
            )
    shared = {}
    for dim in ("gene", "cell"):
        ours, theirs = (fit.counts.coords[dim] for fit in fits)
        shared[dim] = ours.intersection(theirs, sort=False)
        # Whoever kept some of the cells may have kept some of the genes too.
        may_differ = {dim, "cell"} & {excerpt_of(fit) for fit in fits}
        if shared[dim].empty or not (may_differ or len(ours) == len(theirs) == len(shared[dim])):
            raise InputError(
                f"The two fits are of different data: they have {len(ours):,} and {len(theirs):,} {dim}s, and "
                f"{len(shared[dim]):,} names in common."
            )
    first = _cut(first, shared["gene"], shared["cell"], None)
    return first, _cut(second, shared["gene"], shared["cell"], first)


def _cut(fit: Fit, genes: pd.Index, cells: pd.Index, batches_of: Fit | None) -> Fit:
    """The fit of these genes and cells. Batches that group the cells as in ``batches_of`` take its labels."""
    fit = fit.select(genes)
    known = known_counts(fit.counts).select(cells=fit.counts.cells.get_indexer(cells))
    draws = fit.draws.sel({dim: list(known.coords[dim]) for dim in ("cell", "batch") if dim in fit.draws.dims})
    if "phi" in draws:  # It averages 1 over a fit's cells, and BASiCS's own excerpts keep that true.
        draws = draws.assign(phi=draws["phi"] / draws["phi"].mean("cell"))
    if batches_of is not None and (known.batch_codes == batches_of.counts.batch_codes).all():
        known = replace(known, batch=batches_of.counts.batch)
    arrays = {name: block.values for name, block in draws.items()}
    return Fit.from_arrays(arrays, fit.model, MissingCounts(genes, known), fit.run, min_ess=fit.convergence.min_ess)
