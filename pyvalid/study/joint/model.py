"""The multi-sample model as a Model, so that every engine can fit it and every check can judge it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.data.cells import columns_of
from pyvalid.data.counts import Counts
from pyvalid.models.model import Alternatives, Model, Parameter, Values
from pyvalid.models.program import PlainProgram, Program
from pyvalid.study.artefacts.depth import allow_for_depth
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.design.samples import Study, size_factor_column
from pyvalid.study.inference.learning import learn
from pyvalid.study.joint.resolved import Resolved
from pyvalid.study.model.mixed import Regression
from pyvalid.support.errors import InputError

_COLUMNS = ("subject", "condition", "reference", "per", "adjust", "size_factors")
_WIDTHS = {"mean_sd": "changes in mean", "dispersion_sd": "changes in over-dispersion", "slope_sd": "the genes' slopes"}


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiSample(Model):
    """The model behind ``compare``, whose arguments of the same names these are.

    ``resolve`` learns its priors, its size factors and the caps of stray counts, and then holds them fixed.
    """

    family: ClassVar[str] = "samples"
    default_engine: ClassVar[str] = "quadrature"

    subject: str
    condition: str | None = None
    reference: str | None = None
    per: float | None = None
    adjust: str | None = None
    size_factors: str | None = None
    keep_strays: bool = False
    resolved: Resolved | None = None

    def __str__(self) -> str:
        of = f" of {self.condition}" if self.condition else ""
        return f"Multi-sample model{of}, with each {self.subject} as a replicate"

    @property
    def fixed(self) -> Resolved:
        if self.resolved is None:
            raise InputError(f"{self} has learned no priors yet. Call its `resolve` with counts first.")
        return self.resolved

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return {
            "mu": Parameter(("gene", "sample"), True),
            "delta": Parameter(("gene", "sample"), True),
            "mean_coefficient": Parameter(("gene", "coefficient"), False),
            "dispersion_coefficient": Parameter(("gene", "coefficient"), False),
            "slope": Parameter(("gene",), False),
            "mean_scale": Parameter(("gene", "effect"), True),
            "dispersion_scale": Parameter(("gene", "effect"), True),
        }

    @property
    def terms(self) -> Mapping[str, str]:
        return {
            "mu": "A gene's mean count in a sample, for a cell whose size factor is 1.",
            "delta": "Its over-dispersion there: how much more its counts vary than counting alone explains.",
            "mean_coefficient": "How log mu depends on the condition and the covariates.",
            "dispersion_coefficient": "How log delta does, beyond what the change in mu brings with it.",
            "slope": "How far a gene's own delta follows its mu, beyond the trend of all genes.",
            "mean_scale": "The sd of log mu between samples, and between subjects that have several.",
            "dispersion_scale": "The same for log delta.",
        }

    def labels(self, counts: Counts) -> Mapping[str, pd.Index]:
        design = self.fixed.design
        own = {"sample": design.samples, "coefficient": design.coefficients, "effect": pd.Index(design.effects)}
        return {**counts.coords, **own}

    def describe(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in (*_COLUMNS, "keep_strays")}
        return {"family": self.family, **given, **({} if self.resolved is None else self.resolved.describe())}

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        given = {name: description[name] for name in _COLUMNS}
        resolved = Resolved.from_description(dict(description)) if "design" in description else None
        return cls(**given, keep_strays=description.get("keep_strays", True), resolved=resolved)

    def resolve(self, counts: Counts) -> Self:
        if self.resolved is not None:
            genes, cells = len(self.resolved.level), len(self.resolved.sample)
            if (genes, cells) != counts.matrix.shape:
                raise InputError(f"The model was resolved for {genes:,} genes in {cells:,} cells, not for {counts}.")
            return self
        table = columns_of(counts)
        arranged = Study.of(table, **{name: getattr(self, name) for name in _COLUMNS[:-1]}).arrange()
        given = None if self.size_factors is None else size_factor_column(table, self.size_factors)
        most = 0 if self.keep_strays else None
        tally = tally_counts(counts.matrix, arranged.sample, size_factors=given, most_strays=most).tally
        tally = allow_for_depth(tally)
        return replace(self, resolved=Resolved.of(tally, arranged.design, learn(tally, arranged.design)))

    def select(self, genes: NDArray[np.intp]) -> Self:
        return replace(self, resolved=self.fixed.select(genes))

    def alternatives(self, counts: Counts) -> Alternatives:
        """The widths of the priors on the coefficients, halved and doubled."""
        found = {}
        for name, what in _WIDTHS.items():
            width = getattr(self.fixed.priors, name)
            found[f"the prior on {what}"] = self.varied(counts, name, [width / 2, width * 2])[name]
        return found

    def draw_prior(self, like: Counts, rng: np.random.Generator) -> Values:
        fixed = self.fixed
        mean, mean_scale, log_mu = _draw(fixed.priors.of_mean(fixed.design, fixed.level, fixed.log_kept), rng)
        given_mean = fixed.priors.of_dispersion(fixed.design, fixed.level, log_mu, fixed.log_diluted, fixed.rough_delta)
        dispersion, scale, log_delta = _draw(given_mean, rng)
        mu, delta = np.exp(log_mu - fixed.log_kept), np.exp(log_delta)
        blocks = mu, delta, mean, dispersion[:, :-1], dispersion[:, -1], mean_scale, scale
        return dict(zip(self.parameters, blocks, strict=True))

    def predict(self, values: Values, counts: Counts) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        fixed, (mu, delta) = self.fixed, (np.asarray(values[name], float) for name in ("mu", "delta"))
        delta = np.where(fixed.silent, fixed.rough_delta[:, None], delta)
        return (mu * np.exp(fixed.log_kept))[:, fixed.sample] * fixed.factors, delta[:, fixed.sample]

    def program(self, counts: Counts) -> Program:
        from pyvalid.study.joint.program import program  # NumPyro takes a second to import.

        fixed = self.resolve(counts).fixed
        return program(fixed, fixed.tally(counts))

    def plain_program(self, counts: Counts, genes: NDArray | None = None, cells: NDArray | None = None) -> PlainProgram:
        from pyvalid.study.joint.plain import plain_program

        return plain_program(self.resolve(counts).fixed, counts, genes, cells)


def _draw(regression: Regression, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
    """Coefficients, scales and z, from their prior."""
    genes, samples, size = regression.matrix.shape
    coefficients = np.matvec(np.linalg.cholesky(regression.covariance), rng.standard_normal((genes, size)))
    scales = regression.scales(rng.standard_normal(regression.centre.shape))
    z = (
        regression.offset
        + np.matvec(regression.matrix, coefficients)
        + scales[:, :1] * rng.standard_normal((genes, samples))
    )
    for at, effect in enumerate(regression.effects, 1):
        z += scales[:, at, None] * rng.standard_normal((genes, effect.groups))[:, effect.group] * effect.loading
    return coefficients, scales, z
