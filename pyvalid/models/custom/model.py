"""A user's own NumPyro model, dressed as a Model so that the engines and checks can take it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.models.custom import sites
from pyvalid.models.custom.data import Columns, columns_of, data_for, require_levels, require_one_meaning_of_batch
from pyvalid.models.model import Model, Parameter, Values
from pyvalid.models.program import Program
from pyvalid.support.errors import InputError, some
from pyvalid.support.fingerprint import code_digest, function_name

_SIMULATOR = "recovery, and sbc without `posterior`, take a `simulator` in its place."


@dataclass(frozen=True, eq=False)
class NumPyroModel(Model):
    """A NumPyro model of your own. docs/validating/own-model.md is its guide.

    Parameters
    ----------
    function
        A NumPyro model of one argument, ``data``, whose site ``"counts"`` observes ``data["counts"]`` (gene, cell).
        ``data`` also holds each cell's ``batch`` number, the ``molecules`` and ``spike_counts`` (which a site of that
        name may observe), and the columns of the cell table. A categorical, text or boolean column holds the positions
        of its levels, and ``data["n_levels"]`` says how many it has. The parameters are the other sample sites and the
        deterministic ones. Plates called ``gene``, ``cell`` or ``batch``, or after a column, give them their labels.
        ``sbc`` and ``recovery`` cannot simulate a model whose distributions depend on the counts.
    """

    function: sites.Function
    _outline: sites.Outline | None = field(default=None, repr=False)
    _columns: Columns = field(default_factory=dict, repr=False)

    @property
    def outline(self) -> sites.Outline:
        """The function's sites, once ``resolve`` has found them."""
        assert self._outline is not None, "resolve the model first"
        return self._outline

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return self._outline.parameters if self._outline else {}

    @property
    def needs_spikes(self) -> bool:
        return self._outline is not None and "spike_counts" in self._outline.drawable

    def __str__(self) -> str:
        return f"the NumPyro model {function_name(self.function)}"

    def describe(self) -> dict[str, Any]:
        return {"family": str(self), "code": self._outline.code.digest if self._outline else code_digest(self.function)}

    def labels(self, counts: Counts) -> Mapping[str, pd.Index]:
        levels = {name: each for name, each in self._columns.items() if each is not None}
        return {
            name: each for name, each in levels.items() if self.outline.plates.get(name) == len(each)
        } | counts.coords

    def covariates(self, counts: Counts) -> pd.DataFrame:
        return counts.cell_table.rename(columns=str)[[name for name in self._columns if name in self.outline.read]]

    def columns_read(self, counts: Counts) -> list[str]:
        return [*self._columns]

    def resolve(self, counts: Counts) -> Self:
        code = sites.Code(self.function, code_digest(self.function))
        model = self if self._outline and self._outline.code == code else self._traced(code, counts)
        if "batch" in model.outline.read | model.outline.levels_read:
            require_one_meaning_of_batch(counts)
        require_levels(counts, {name: levels for name, levels in model._columns.items() if name in model.outline.read})
        return model

    def _traced(self, code: sites.Code, counts: Counts) -> Self:
        columns, sizes = columns_of(counts), {dim: len(labels) for dim, labels in counts.coords.items()}
        found = sites.outline(code, data_for(counts, columns), sizes)
        if not (found.drawable or found.factors):
            raise InputError(f'In {self}, add a site numpyro.sample("counts", ..., obs=data["counts"]).')
        if all(block.derived for block in found.parameters.values()):
            raise InputError(f"There are no parameters in {self}.")
        used = found.read | found.levels_read
        return replace(self, _outline=found, _columns={name: columns[name] for name in columns if name in used})

    def completed(self, draws: Mapping[str, NDArray], counts: Counts) -> Mapping[str, NDArray]:
        sampled = [name for name, block in self.parameters.items() if not block.derived]
        if all(name in draws for name in self.parameters) or any(name not in draws for name in sampled):
            return draws
        given = {name: np.asarray(draws[name], dtype=float) for name in sampled}
        return {**sites.parameters_of_draws(self.outline.code, self._data(counts), given), **draws}

    def draw_prior(self, like: Counts, rng: np.random.Generator) -> Values:
        return self.draw_prior_given({}, like, rng)

    def draw_prior_given(self, given: Values, like: Counts, rng: np.random.Generator) -> Values:
        if obstacles := self.outline.factors + self.outline.improper:
            raise InputError(
                f"The prior of {self} cannot be simulated, since {some(obstacles)} is a factor, an improper prior or "
                f"an observed site other than the counts. {_SIMULATOR}"
            )
        if self.outline.circular:
            raise InputError(
                f"Data cannot be simulated from {self}, since its distributions depend on the very counts that they "
                "would draw, as library sizes worked out from the counts do. Give those as a column of the cell table."
            )
        drawn = sites.parameters_given(self.outline.code, self._data(like), dict(given), rng.integers(2**31))
        return {name: np.asarray(drawn[name]) for name in self.parameters}

    def draw_counts(self, values: Values, like: Counts, rng: np.random.Generator) -> Counts:
        if "counts" not in (names := self.outline.drawable):
            raise InputError(
                f'Counts cannot be simulated from {self}, which has no site numpyro.sample("counts", ..., '
                f'obs=data["counts"]). {_SIMULATOR}'
            )
        drawn = sites.counts_given(self.outline.code, names, self._data(like), dict(values), rng.integers(2**31))
        matrix = sparse.csr_array(np.asarray(drawn["counts"], dtype=np.int64))
        spike_counts = np.asarray(drawn.get("spike_counts", like.spike_counts))
        return replace(like, matrix=matrix, spike_counts=spike_counts, filtered_out=None)

    def pointwise_log_likelihood(self, values: Values, counts: Counts) -> NDArray[np.floating]:
        masses = np.asarray(sites.log_masses(self.outline.code, self._data(counts), dict(values)).get("counts", ()))
        if masses.shape != counts.matrix.shape:
            raise InputError(f'This needs a log mass for each gene in each cell from the site "counts" of {self}.')
        return masses

    def log_likelihood(self, values: Values, counts: Counts) -> float:
        """Without a site called ``"counts"``, every factor is taken for a part of the likelihood."""
        masses = sites.log_masses(self.outline.code, self._data(counts), dict(values))
        return float(
            sum(np.sum(masses[name]) for name in masses if name in sites.COUNT_SITES or "counts" not in masses)
        )

    def program(self, counts: Counts) -> Program:
        return Program(self.outline.code, (self._data(counts),))

    def _data(self, counts: Counts) -> dict[str, Any]:
        return data_for(counts, self._columns)
