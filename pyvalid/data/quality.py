"""What a user should know about counts before fitting them."""

import numpy as np

from pyvalid.data.counts import ONE_BATCH, Counts
from pyvalid.data.droplets import empty_droplets
from pyvalid.support.errors import some
from pyvalid.support.wording import amount

_LEAST_CORRELATION = 0.7
_FEW_SPIKE_COUNTS = 10
_SHALLOW = 0.1
_SAME_TOTALS_CV = 0.01
_MANY_CELLS = 20


def spike_lines(counts: Counts) -> list[str]:
    """The spike-ins' quality in one line, then a line for each doubt about them."""
    if not counts.has_spikes:
        return []
    means, molecules = counts.spike_counts.mean(axis=1), counts.molecules.to_numpy()
    median = np.median(counts.spike_counts.sum(axis=0))
    facts, doubts = [f"{np.count_nonzero(means)} of {len(means)} detected", f"median {median:,.0f} counts a cell"], []
    if (capture := median / molecules.sum()) <= 1:
        facts.append(f"capture {100 * capture:.3g}%")
    elif capture > 1:  # Neither holds if the molecules are unknown.
        facts.append(f"{capture:,.1f} counts a molecule")
        doubts.append("There are more spike-in counts than molecules. For UMI counts, check the dilution and volume.")
    logs = np.log([means[means > 0], molecules[means > 0]])
    if logs.shape[1] >= 3 and (np.ptp(logs, axis=1) > 0).all():
        correlation = np.corrcoef(logs)[0, 1]
        facts.append(f"correlation with molecules {correlation:.2f} (log scale)")
        if correlation < _LEAST_CORRELATION:
            doubts.append("The spike-ins' counts follow their molecules poorly. Check the names and the mix.")
    if median < _FEW_SPIKE_COUNTS:
        doubts.append("The spike-ins have too few counts to measure a cell's capture well. Consider `no_spikes=True`.")
    return [f"Spike-ins: {', '.join(facts)}.", *(f"Warning: {doubt}" for doubt in doubts)]


def cell_lines(counts: Counts) -> list[str]:
    """A line for each doubt about the cells."""
    lines, totals = [], counts.matrix.sum(axis=0)
    if len(totals) >= _MANY_CELLS and totals.std() < _SAME_TOTALS_CV * totals.mean():
        lines.append("Warning: All cells have nearly the same total. Were the counts normalised and then rounded?")
    median = np.median(totals)
    if raw := empty_droplets(totals):
        lines.append(f"Warning: {raw}")
    elif len(shallow := counts.cells[totals < _SHALLOW * median]):
        lines.append(
            f"Found {amount(len(shallow), 'cell')} with under a tenth of the median total of {median:,.0f}: "
            f"{some(shallow, 3)}. `min_cell_counts` removes such cells."
        )
    if (counts.batch == ONE_BATCH).all():
        for name, column in counts.cell_table.items():
            if str(name).lower() in ("batch", "batchinfo") and column.nunique() > 1:
                lines.append(f"The cells are taken as one batch. To use their column {name!r}, give `batch={name!r}`.")
    elif len(lone := counts.batches[np.bincount(counts.batch_codes) == 1]):
        lines.append(f"Warning: A batch of one cell says little about its theta: {some(lone)}.")
    return lines
