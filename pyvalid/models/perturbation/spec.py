"""One response shape with its priors: Y ~ NegBin(mean library freq D(p), variance mean + dispersion mean^2)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, Parameter, Values, prior_values
from pyvalid.models.perturbation import DOSE_SCALES, PAPER_RESPONSES, design
from pyvalid.models.perturbation.responses import Response, find_response
from pyvalid.support.errors import InputError, some

# None is estimated for each gene by ``resolve``.
_PRIORS: dict[str | None, dict[str, float | None]] = {
    None: {"freq_median": None, "freq_sd": 2.0, "effect_sd": 1.5, "dispersion_median": 0.5, "dispersion_sd": 1.0},
    "paper": {
        **{"freq_a": None, "freq_b": None, "beta_sd": None},
        **{"floor": 0.1, "dispersion_median": 0.5, "dispersion_sd": 0.5},
    },
}
# The paper's sd for beta, ln(5 CV^2), is not positive for a quiet gene.
_LEAST_BETA_SD = 0.1
_PRIOR_LIMIT = 1e12


@dataclass(frozen=True, eq=False)
class PerturbationSpec(Model):
    """A response shape, a design and priors: all that the programs need. ``Perturbation`` completes it."""

    family = "perturbation"

    response: str = "switch"
    dose: str = "dose"
    library: str | None = None
    dose_scale: str = DOSE_SCALES[0]
    preset: str | None = None
    priors: Mapping[str, Any] = field(default_factory=dict)
    p: NDArray[np.floating] | None = None
    sizes: NDArray[np.floating] | None = None
    curve: Response = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "curve", find_response(self.response))
        if self.preset not in _PRIORS:
            raise InputError(f"There is no preset called {self.preset!r}. The presets are: paper.")
        if self.preset and self.response not in PAPER_RESPONSES:
            raise InputError(f"The paper's priors let beta fall below -1, where {self.response} is undefined.")
        if self.dose_scale not in DOSE_SCALES:
            raise InputError(f"The dose scale must be log or linear, not {self.dose_scale!r}.")
        known = _PRIORS[self.preset]
        priors = {name: _checked(name, value, known) for name, value in {**known, **self.priors}.items()}
        object.__setattr__(self, "priors", priors)

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        fields = {name: value for name, value in description.items() if name != "family"}
        fields |= {name: np.array(fields[name]) for name in ("p", "sizes") if fields[name] is not None}
        return cls(**fields)

    def describe(self) -> dict[str, Any]:
        return {
            "family": self.family,
            **{name: getattr(self, name) for name in ("response", "dose", "library", "dose_scale", "preset")},
            "priors": {name: np.asarray(value).tolist() for name, value in self.priors.items()},
            "p": np.asarray(self.p).tolist(),
            "sizes": np.asarray(self.sizes).tolist(),
        }

    def __str__(self) -> str:
        priors = " with the paper's priors" if self.preset else ""
        return f"{self.response.capitalize()} response to {self.dose}{priors}"

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        names = "freq", *self.curve.parameters, "dispersion"
        return {name: Parameter(("gene",), name in ("freq", "dispersion")) for name in names}

    def resolve(self, counts: Counts) -> Self:
        lengths = {f"prior {name}": (value, "genes", len(counts.genes)) for name, value in self.priors.items()}
        lengths |= {"dose": (self.p, "cells", len(counts.cells)), "library": (self.sizes, "cells", len(counts.cells))}
        for name, (value, what, size) in lengths.items():
            if np.ndim(value) and len(value) != size:
                raise InputError(f"The model's {name} has {len(value):,} values, but there are {size:,} {what}.")
        p, sizes = self.design(counts)
        missing = [name for name, value in self.priors.items() if value is None]
        estimates = self._estimates(counts, sizes) if missing else {}
        return replace(self, p=p, sizes=sizes, priors={**self.priors, **{name: estimates[name] for name in missing}})

    def design(self, counts: Counts) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """Each cell's scaled dose and library size."""
        p = design.scaled_doses(counts, self.dose, self.dose_scale) if self.p is None else self.p
        return p, self._library_sizes(counts, p) if self.sizes is None else self.sizes

    def _library_sizes(self, counts: Counts, p: NDArray) -> NDArray[np.floating]:
        if self.library is not None:
            return design.given_libraries(counts, self.library)
        totals = design.observed_totals(counts.matrix)
        if self.preset:
            return totals
        steady = design.steady_totals(counts.matrix, p)
        return steady * totals.mean() / steady.mean()

    def _estimates(self, counts: Counts, sizes: NDArray) -> dict[str, NDArray]:
        if not self.preset:
            return {"freq_median": np.maximum(counts.matrix.sum(axis=1), 0.5) / sizes.sum()}
        mean = counts.matrix @ (1 / sizes) / len(sizes)
        variance = counts.matrix.astype(float).power(2) @ sizes**-2.0 / len(sizes) - mean**2
        if (unfit := ~((variance > 0) & (variance < mean * (1 - mean)))).any():
            raise InputError(
                f"No Beta prior has the mean and variance of count / library for {some(counts.genes[unfit], 3)}. "
                "The paper's preset needs genes with counts, and libraries that are total counts."
            )
        strength = mean * (1 - mean) / variance - 1
        beta_sd = np.maximum(np.log(5 * variance / mean**2), _LEAST_BETA_SD)
        return {"freq_a": mean * strength, "freq_b": (1 - mean) * strength, "beta_sd": beta_sd}

    def select(self, genes: NDArray) -> Self:
        return replace(self, priors={name: v[genes] if np.ndim(v) else v for name, v in self.priors.items()})

    def rate(self, values: Values, p: NDArray) -> NDArray[np.floating]:
        """freq D, the expected count for each unit of library. Doses run along a new last axis."""
        own = {name: np.asarray(values[name], dtype=float)[..., None] for name in ("freq", *self.curve.parameters)}
        freq = own.pop("freq")
        return freq * np.maximum(self.curve.shape(p, **own), np.asarray(self.priors.get("floor", 0.0))[..., None])


def _checked(name: str, given: Any, known: Collection[str]) -> float | NDArray[np.floating] | None:
    value = prior_values(name, given, known)
    if given is None:
        return None
    if value.ndim > 1 or not ((value >= 1 / _PRIOR_LIMIT) & (value <= _PRIOR_LIMIT)).all():
        raise InputError(f"The prior {name} must be a positive number, or one for each gene, not {given}.")
    return value if value.ndim else float(value)
