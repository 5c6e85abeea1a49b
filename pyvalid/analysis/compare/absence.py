"""Called genes that one side lacks altogether. In a file that was merged with zeros, they may be unmeasured."""

import numpy as np

from pyvalid.analysis.compare.result import Comparison
from pyvalid.support.errors import some

# One or two such genes are usual: a knocked-out gene, or XIST.
_FEWEST = 3


def absence_warnings(result: Comparison) -> list[str]:
    genes: dict[str, None] = {}
    for _, group, level in result.contrasts():
        fit, kinds = group.fit, group.design.changes[level].samples
        called = np.flatnonzero(group.contrasts[level]["mean"].calls.called[fit.fitted])
        absent = (fit.tally.totals[called] @ kinds.T == 0).any(axis=1)
        genes |= dict.fromkeys(group.genes[fit.fitted[called[absent]]])
    if len(genes) < _FEWEST:
        return []
    names = some(map(next(iter(result.groups.values())).symbol, [*genes][:5]))
    return [
        f"{len(genes):,} called genes have no count at all on one side, among them {names}. If the samples were merged "
        "from files with different genes, check that those were measured in all."
    ]
