"""The two ways of testing a trial's groups. Both take counts whose cell table is that of ``Subjects.divide``."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pyvalid.analysis.calls.changes import Outcome
from pyvalid.analysis.compare.decision import Testing
from pyvalid.analysis.compare.group import GroupComparison
from pyvalid.analysis.differential.options import Criteria
from pyvalid.analysis.differential.run import differential
from pyvalid.analysis.draws import rarely_seen
from pyvalid.checks.calls.subjects import GROUPS
from pyvalid.checks.repeats import Fitter
from pyvalid.data.counts import Counts
from pyvalid.models.basics.model import Basics
from pyvalid.study.run import fit_in_memory


@dataclass(frozen=True)
class OnCounts:
    """``compare``, which is also what ``differential`` does by default. It needs no fit of BASiCS."""

    criteria: Criteria
    keep_strays: bool = False

    def compare(self, counts: Counts, *, with_cells: bool = False) -> GroupComparison:
        table, criteria = counts.cell_table, self.criteria
        study = fit_in_memory(
            counts,
            with_cells=with_cells,
            condition="group",
            subject="subject",
            sample="sample" if "sample" in table else None,
            reference=GROUPS[1],
            keep_strays=self.keep_strays,
            adjust=" + ".join(table.filter(like="covariate_")),
            size_factors=table["size_factor"].to_numpy() if "size_factor" in table else None,
        )
        testing = Testing(thresholds=criteria, change_prior=criteria.change_prior or "learned")
        return GroupComparison(study, study.group(), testing)

    def __call__(self, counts: Counts, rng: np.random.Generator) -> Mapping[str, Outcome]:
        return self.compare(counts).outcomes

    def identity(self) -> dict[str, Any]:
        return asdict(self.criteria) | ({"keep_strays": True} if self.keep_strays else {})


@dataclass(frozen=True, eq=False)
class OnFits:
    """``differential`` on a short fit of each group."""

    criteria: Criteria
    model: Basics
    fitter: Fitter

    def __call__(self, counts: Counts, rng: np.random.Generator) -> Mapping[str, Outcome]:
        """Each group is fitted as the user would fit it: with priors estimated from its own counts."""
        priors, table = self.model.priors, counts.cell_table
        estimated = {"c_min": None, "c_max": None, "constraint": None, "p_phi": np.mean(priors.p_phi)}
        estimated |= {"mu_mu": None} if isinstance(priors.mu_mu, np.ndarray) else {}
        model = replace(self.model, priors=priors.updated(estimated), unpinned=())
        counts = replace(counts, batch=table["subject"].to_numpy().astype(str))
        groups = (counts.select(cells=(table["group"] == group).to_numpy()) for group in GROUPS)
        first, second = (self.fitter.fit(model.resolve(group), group, rng) for group in groups)
        # The default filter would have removed the rarest genes. Leaving them untested instead keeps the arrays' size.
        genes = counts.genes[~(rarely_seen(first) | rarely_seen(second))]
        return differential(first, second, labels=GROUPS, genes=genes, **asdict(self.criteria)).outcomes

    def identity(self) -> dict[str, Any]:
        return {"model": self.model.describe(), **self.fitter.identity(), **asdict(self.criteria)}
