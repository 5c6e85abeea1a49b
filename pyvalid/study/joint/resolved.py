"""Everything that the multi-sample model takes from the data before any gene is fitted."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyvalid.data.counts import Counts
from pyvalid.study.cells.passes import tally_counts
from pyvalid.study.cells.tally import Tally
from pyvalid.study.design.matrix import Design
from pyvalid.study.inference.estimates import fitted_log_w
from pyvalid.study.model.priors import Priors

_OF_GENES = ("level", "log_kept", "log_diluted", "rough_delta", "silent", "debris")


@dataclass(frozen=True, eq=False)
class Resolved:
    """The last six fields are as in a Tally whose w is fixed."""

    design: Design
    priors: Priors
    sample: NDArray[np.integer]
    """Each cell's row in the design."""
    factors: NDArray[np.float64]
    """Each cell's size factor."""
    level: NDArray[np.float64]
    """The centre of each gene's prior on log mu."""
    log_kept: NDArray[np.float64]
    log_diluted: NDArray[np.float64]
    rough_delta: NDArray[np.float64]
    silent: NDArray[np.bool_]
    debris: NDArray[np.bool_]
    censored: sparse.csr_array

    @classmethod
    def of(cls, tally: Tally, design: Design, priors: Priors, level: NDArray | None = None) -> Self:
        level = tally.level if level is None else level
        of_genes = {name: getattr(tally, name) for name in (*_OF_GENES, "censored")}
        of_genes |= {"level": level, "log_kept": fitted_log_w(tally, design, priors, level)}
        return cls(design, priors, tally.sample, tally.size_factors, **of_genes)

    def select(self, genes: NDArray[np.intp]) -> Self:
        return replace(self, **{name: getattr(self, name)[genes] for name in (*_OF_GENES, "censored")})

    def tally(self, counts: Counts) -> Tally:
        """Of these counts, which may be simulated. One that has a cap is censored if it reaches that cap."""
        caps = self.censored.tocoo()
        count = counts.matrix[caps.row, caps.col] if caps.nnz else caps.data
        strays = pd.DataFrame({"gene": caps.row, "cell": caps.col, "count": count, "cap": caps.data})
        options: dict[str, Any] = {"size_factors": self.factors, "most_strays": 0}
        tallied = tally_counts(counts.matrix, self.sample, known_strays=strays[count >= caps.data], **options)
        return replace(tallied.tally, is_w_fixed=True, **{name: getattr(self, name) for name in _OF_GENES[1:]})

    def describe(self) -> dict[str, Any]:
        """As JSON values."""
        arrays, caps = (
            {name: getattr(self, name).tolist() for name in ("sample", "factors", *_OF_GENES)},
            self.censored.tocoo(),
        )
        records = {"design": self.design.describe(), "priors": self.priors.describe()}
        return arrays | records | {"censored": [each.tolist() for each in (caps.data, *caps.coords)]}

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """A fit of 0.3.0 has no caps, and takes every sample's own delta."""
        design, priors = Design.from_description(description["design"]), Priors.from_description(description["priors"])
        shape = len(description["level"]), len(design.subjects)
        plain = {"log_kept": np.zeros(shape), "rough_delta": np.ones(shape[0]), "silent": np.zeros(shape, bool)}
        plain |= {"log_diluted": np.zeros(shape), "debris": np.zeros(shape, bool)}
        arrays = (np.array((plain | description)[name]) for name in ("sample", "factors", *_OF_GENES))
        caps, *places = np.array(description.get("censored", [[], [], []]), np.int32)
        censored = sparse.csr_array((caps, places), shape=(shape[0], len(description["sample"])))
        return cls(design, priors, *arrays, censored=censored)  # type: ignore[misc]
