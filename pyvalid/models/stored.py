"""What a saved fit knows of a model whose code is not in this process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import pandas as pd

from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, Parameter
from pyvalid.support.errors import InputError


@dataclass(frozen=True, eq=False)
class StoredModel(Model):
    """It names and labels the draws, which is all that ``summary`` and ``crosscheck`` need. A file holds no code."""

    description: Mapping[str, Any]
    blocks: Mapping[str, Parameter]
    coords: Mapping[str, pd.Index]
    columns: tuple[str, ...]
    """Those of the cell table that the model read."""

    def __str__(self) -> str:
        return self.description["family"] if "code" in self.description else f"the model {self.description['family']}"

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return self.blocks

    def describe(self) -> dict[str, Any]:
        return dict(self.description)

    def labels(self, counts: Counts) -> Mapping[str, pd.Index]:
        return {**self.coords, **counts.coords}

    def covariates(self, counts: Counts) -> pd.DataFrame:
        return counts.cell_table[list(self.columns)]

    def _needs_code(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            f"This needs the code of {self}, and a saved fit holds none. In Python, open it with "
            "pyvalid.load_fit(path, model=...), or register its family first with pyvalid.register_family."
        )

    draw_prior = draw_prior_given = draw_counts = pointwise_log_likelihood = program = _needs_code
    with_priors = alternatives = _needs_code
