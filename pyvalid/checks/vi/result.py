"""What ``vi_check`` found: its tables and its verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyvalid.checks.verdicts import BlockCheck
from pyvalid.checks.vi.comparison import STATES, ViComparison
from pyvalid.posterior.importance import K_HAT_LIMIT
from pyvalid.report.verdict import Verdict, worst


@dataclass(frozen=True, eq=False, repr=False)
class ViCheck(BlockCheck):
    """Where a VI fit can stand in for MCMC, by block and by gene."""

    comparisons: Mapping[str, ViComparison]
    """One for each model. A lone model has the name ""."""
    margin: float
    false_alarm: float

    def _stacked(self, table: Callable[[ViComparison], pd.DataFrame]) -> pd.DataFrame:
        tables = {name: table(comparison) for name, comparison in self.comparisons.items()}
        return tables[""] if "" in tables else pd.concat(tables, names=["model"])

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """A row for each block of each model, and for each model's correlations."""
        table = self._stacked(lambda each: each.blocks)
        return table if "" in self.comparisons else table.set_axis(table.index.map(" ".join).rename("block"))

    @property
    def verdict(self) -> Verdict:
        """It is about the genes' blocks and the correlations within a gene, or about all if the model has no genes."""
        return worst(self.blocks.loc[self.blocks["in_verdict"], "verdict"])

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row for each gene (of each model). Its column ``vi`` is safe, unsafe or unclear."""
        return self._stacked(lambda each: each.genes)

    @cached_property
    def correlations(self) -> pd.DataFrame:
        table = self._stacked(lambda each: each.correlations)
        return table if "" in self.comparisons else table.reset_index("model").reset_index(drop=True)

    @property
    def models(self) -> pd.DataFrame:
        """A row for each model: its genes' safety, k-hat, and both wall times."""
        rows = {}
        for name, each in self.comparisons.items():
            states, k_hat = each.genes["vi"], each.genes["k_hat"].to_numpy()
            rows[name or str(each.mcmc.model)] = {
                **{f"{state}_genes": int((states == state).sum()) for state in STATES},
                "median_k_hat": np.median(k_hat),
                "high_k_hat": np.nan if np.isnan(k_hat).all() else int((~(k_hat <= K_HAT_LIMIT)).sum()),
                "joint_k_hat": each.vi.run.details.get("k_hat"),
                "missed_correlations": int(each.correlations["missed"].sum()),
                "mcmc_seconds": each.mcmc.run.seconds,
                "vi_seconds": each.vi.run.seconds,
            }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("model")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        genes = self.genes.sort_values("vi", key=lambda states: -states.map(STATES.index), kind="stable")
        tables = {"blocks": self.blocks, "models": self.models, "genes": genes, "correlations": self.correlations}
        if len(decisions := self._stacked(lambda each: each.decisions)):
            tables["decisions"] = decisions
        return tables | {"parameters": self._stacked(lambda each: pd.concat(each.parameters, names=["block"]))}
