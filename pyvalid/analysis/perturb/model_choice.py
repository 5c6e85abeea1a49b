"""Choosing one model for each gene from their marginal likelihoods."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# An evidence from a poor fit is too low, if anything. This much of its log is allowed for.
_DOUBT = 2.0


def choose(log_evidence: pd.DataFrame, bayes_factor: float) -> pd.Series:
    """The first model, of columns that run from simple to complex, that no other beats by ``bayes_factor``."""
    return log_evidence.ge(log_evidence.max(axis=1) - np.log(bayes_factor), axis=0).idxmax(axis=1)


def at_stake(log_evidence: pd.DataFrame, bayes_factor: float, name: str) -> NDArray[np.bool_]:
    """The genes for which this model is chosen, or would change the choice if its evidence were a little higher."""
    chosen = choose(log_evidence, bayes_factor)
    otherwise = choose(log_evidence.assign(**{name: log_evidence[name] + _DOUBT}), bayes_factor)
    return ((chosen == name) | (otherwise != chosen) | ~np.isfinite(log_evidence[name])).to_numpy()
