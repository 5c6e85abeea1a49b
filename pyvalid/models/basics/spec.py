"""Which BASiCS model is meant: with or without spike-ins, with or without the regression, and with what priors."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.models.basics.priors import Priors, capture_rates, starting_log_mu
from pyvalid.models.model import Model, Parameter
from pyvalid.support.errors import InputError

PRESETS: dict[str, dict[str, float]] = {"paper": {"mu_mu": 0.0, "s2_mu": 0.8, "b_s": 1.0}}

_REGRESSION_PRIORS = ("k", "c_min", "c_max", "basis_width", "s2_beta", "eta", "a_sigma2", "b_sigma2")


@dataclass(frozen=True, eq=False)
class BasicsSpec(Model):
    """One variant of BASiCS with its priors: all that its densities and programs need. ``Basics`` completes it."""

    family = "basics"
    default_engine = "gibbs"

    spikes: bool = True
    regression: bool = True
    contamination: float = 0.0
    """Weight of the Gamma component in delta's prior: the epsilon of Li et al. (2021), Eq. 5."""
    priors: Priors = field(default_factory=Priors)
    unpinned: tuple[int, ...] = ()
    """Positions of the genes that the no-spike constraint leaves out: those with no counts, if it is estimated."""

    def __post_init__(self) -> None:
        if not 0 <= self.contamination <= 1:
            raise InputError(f"The contamination must lie between 0 and 1, not at {self.contamination}.")
        if self.regression and self.contamination > 0:
            raise InputError(
                "The contamination mixes delta's prior in the model without regression. Add `regression=False`."
            )

    @classmethod
    def from_options(
        cls,
        *,
        spikes: bool,
        regression: bool = True,
        contamination: float = 0.0,
        priors: Mapping[str, Any] | None = None,
        preset: str | None = None,
    ) -> Self:
        """The model that the shared options describe.

        Parameters
        ----------
        spikes
            Whether the model has spike-ins.
        regression
            Whether log delta is regressed on log mu.
        contamination
            The weight of the Gamma component in delta's prior, from 0 to 1. It needs ``regression=False``.
        priors
            Hyperparameters by name, as in ``Priors``. They override the preset.
        preset
            ``"paper"`` for the priors of Li et al. (2021).
        """
        if preset is not None and preset not in PRESETS:
            raise InputError(f"There is no preset called {preset!r}. The presets are: {', '.join(PRESETS)}.")
        changes = {**PRESETS.get(preset or "", {}), **(priors or {})}
        model = cls(spikes, regression, contamination, Priors().updated(changes))
        # A contamination of 0 or 1 is one end of a grid, so both components' priors may be set at either end.
        for name in sorted(changes.keys() & model._unused(both_components=True)):
            raise InputError(f"The prior {name} plays no part in this model ({model}).")
        return model

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        spikes, regression, contamination = (description[name] for name in ("spikes", "regression", "contamination"))
        return cls(spikes, regression, contamination, Priors(**description["priors"]), tuple(description["unpinned"]))

    def describe(self) -> dict[str, Any]:
        unused = self._unused()
        priors = {name: np.asarray(value).tolist() for name, value in asdict(self.priors).items() if name not in unused}
        return {
            "family": self.family,
            "spikes": self.spikes,
            "regression": self.regression,
            "contamination": float(self.contamination),
            "priors": priors,
            "unpinned": list(self.unpinned),
        }

    def _unused(self, both_components: bool = False) -> set[str]:
        unused = {"constraint" if self.spikes else "p_phi"}
        if self.regression:
            return unused | {"s2_delta", "a_delta", "b_delta"}
        if not both_components:
            unused |= {0.0: {"a_delta", "b_delta"}, 1.0: {"s2_delta"}}.get(self.contamination, set())
        return unused.union(_REGRESSION_PRIORS)

    def __str__(self) -> str:
        mixture = f", contamination {self.contamination:g}" if self.contamination else ""
        spikes, regression = ("" if part else "no " for part in (self.spikes, self.regression))
        return f"BASiCS with {spikes}spike-ins and {regression}regression{mixture}"

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        blocks = {"mu": Parameter(("gene",), True), "delta": Parameter(("gene",), True)}
        if self.regression:
            blocks["epsilon"] = Parameter(("gene",), False)
        blocks |= {name: Parameter(("cell",), True) for name in ["phi"] * self.spikes + ["nu", "s"]}
        blocks["theta"] = Parameter(("batch",), True)
        if self.regression:
            blocks |= {"beta": Parameter(("coefficient",), False), "sigma2": Parameter((), True)}
        return blocks

    def resolve(self, counts: Counts) -> Self:
        if self.spikes and not counts.has_spikes:
            raise InputError("The model needs spike-ins, but these counts have none.")
        priors, unpinned = self.priors, self.unpinned
        for name, what, size in [("mu_mu", "genes", len(counts.genes)), ("p_phi", "cells", len(counts.cells))]:
            if np.ndim(value := getattr(priors, name)) and len(value) != size:
                raise InputError(f"The prior {name} has {len(value):,} values, but there are {size:,} {what}.")
        missing = {name for name, value in self.describe()["priors"].items() if value is None}
        if not missing:
            return self
        if missing == {"b_s"} and not counts.matrix.nnz:  # A design to simulate has no scale of its own.
            return self.with_priors({"b_s": 1.0})
        start = starting_log_mu(counts, spikes=self.spikes)
        seen = counts.matrix.sum(axis=1) > 0
        # One gene, or genes of equal mean, still need bases of some width.
        spare = max(0.0, 1 - np.ptp(start)) / 2
        estimates = {
            "mu_mu": start - priors.s2_mu / 2,
            "c_min": start.min() - spare,
            "c_max": start.max() + spare,
            "constraint": start[seen].mean(),
        }
        if "constraint" in missing:
            if seen.sum() < 2:
                raise InputError(
                    "Without spike-ins, mu is relative to the other genes, so a fit needs two genes with counts."
                )
            unpinned = tuple(np.flatnonzero(~seen).tolist())
        # s is the expected value of nu. Without spike-ins, the constraint sets the scale of both.
        if self.spikes:
            mean_nu = capture_rates(counts).mean()
        else:
            mean_nu = 1.0 if priors.constraint is None else np.exp(start[seen].mean() - priors.constraint)
        estimates["b_s"] = float(f"{np.clip(priors.a_s / mean_nu, 1e-8, 1e8):.3g}")
        return replace(self, priors=priors.updated({name: estimates[name] for name in missing}), unpinned=unpinned)

    def pinned(self, n_genes: int) -> NDArray[np.bool_]:
        """Which genes the no-spike constraint averages over."""
        return ~np.isin(np.arange(n_genes), self.unpinned)

    def select(self, genes: NDArray[np.intp]) -> Self:
        # The constraint is on the mean over all genes, so some of them need one of their own.
        return replace(self, priors=replace(self.priors.select(genes), constraint=None), unpinned=())

    def with_priors(self, priors: Mapping[str, Any]) -> Self:
        return replace(self, priors=self.priors.updated(priors))
