"""The perturbation model: its simulator, its likelihood and its NumPyro programs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.models.model import Program, Values
from pyvalid.models.perturbation.spec import PerturbationSpec


class Perturbation(PerturbationSpec):
    """Independent genes that respond to the column ``dose`` of the cell table in the shape ``response``."""

    @property
    def user_functions(self) -> tuple[Callable[..., Any], ...]:
        return (self.curve.shape,)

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

    def predict(self, values: Values, counts: Counts) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        assert self.p is not None and self.sizes is not None, "resolve the model first"
        return self.rate(values, self.p) * self.sizes, values["dispersion"].astype(float)[:, None]

    def program(self, counts: Counts) -> Program:
        from pyvalid.models.perturbation.program import gene_program  # NumPyro takes a second to import

        return gene_program(self.resolve(counts), counts)

    def plain_program(self, counts: Counts) -> Program:
        from pyvalid.models.perturbation.plain import plain_model

        return Program(partial(plain_model, self.resolve(counts)), (counts.matrix.toarray(),))
