"""The perturbation model: its simulator, its likelihood and its NumPyro programs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.models.model import Values
from pyvalid.models.perturbation.spec import PerturbationSpec
from pyvalid.models.program import PlainProgram, Program
from pyvalid.support.options import options_of

_TERMS = {
    "freq": "a gene's share of a cell's counts, before any response",
    "beta": "the relative change in its mean at full effect",
    "gamma": "the dose at which it switches",
    "dispersion": "its variability between cells beyond counting noise",
}


class Perturbation(PerturbationSpec):
    """Independent genes that respond to the column ``dose`` of the cell table in the shape ``response``.

    Parameters
    ----------
    response
        The name of the shape.
    dose
        The column of the cell table that holds each cell's dose.
    library
        The column of library sizes. Without it they are totals: of the steady genes, or in the paper's preset of all.
    dose_scale
        ``"log"`` for log(1 + dose), or ``"linear"``.
    preset
        ``"paper"`` for the priors of Bitsakis et al.
    priors
        Hyperparameters by name. Each is one number, or one for each gene.
    p, sizes
        Each cell's scaled dose and library size, which ``resolve`` fixes.
    """

    @property
    def terms(self) -> Mapping[str, str]:
        return {name: _TERMS[name] for name in self.parameters if name in _TERMS}

    def columns_read(self, counts: Counts) -> list[str]:
        return [name for name in (self.dose, self.library) if name is not None]

    def draw_prior(self, like: Counts, rng: np.random.Generator) -> Values:
        priors, size = self.priors, len(like.genes)
        assert self.p is not None, "resolve the model first"
        values = {name: rng.standard_normal(size) for name in self.curve.parameters}
        values |= {name: rng.random(size) for name in self.curve.positions}
        values["dispersion"] = rng.lognormal(np.log(priors["dispersion_median"]), priors["dispersion_sd"], size)
        if self.preset:
            values["freq"] = rng.beta(priors["freq_a"], priors["freq_b"], size)
            values["beta"] = rng.normal(0, priors["beta_sd"], size)
        else:
            values["freq"] = rng.lognormal(np.log(priors["freq_median"]), priors["freq_sd"], size)
            values["beta"] = np.expm1(rng.normal(0, priors["effect_sd"], size))
        return {name: values[name] for name in self.parameters}

    def doubled(self, means: Values) -> tuple[str, Self]:
        return "cell", replace(self, p=np.tile(np.asarray(self.p), 2), sizes=np.tile(np.asarray(self.sizes), 2))

    def predict(self, values: Values, counts: Counts) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        assert self.p is not None and self.sizes is not None, "resolve the model first"
        return self.rate(values, self.p) * self.sizes, values["dispersion"].astype(float)[:, None]

    def program(self, counts: Counts) -> Program:
        from pyvalid.models.perturbation.program import gene_program  # NumPyro takes a second to import

        return gene_program(self.resolve(counts), counts)

    def working_memory(self, counts: Counts, gradients: int) -> float:
        """The counts are dense, in 32 bits, and the engines work on a few genes at a time."""
        return 4 * len(counts.genes) * len(counts.cells)

    def plain_program(self, counts: Counts, genes: NDArray | None = None, cells: NDArray | None = None) -> PlainProgram:
        from pyvalid.models.perturbation.plain import plain_model

        model, rows = self.resolve(counts), np.arange(len(counts.genes)) if genes is None else genes
        priors = {name: np.full(len(counts.genes), value) for name, value in model.priors.items()}
        return PlainProgram(
            plain_model(self.curve), (priors, *model.design(counts), rows, counts.matrix[rows].toarray())
        )


@options_of(Perturbation)
class DoseOptions(TypedDict, total=False):
    library: str | None
    dose_scale: str
    preset: str | None
    priors: Mapping[str, Any]
