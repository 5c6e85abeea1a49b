"""Plain words for the symbols and terms on a report's first screen."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyvalid.models.model import Model

_GENERAL = {
    "block": "all the parameters of one kind",
    "posterior sd": "an estimate's own uncertainty, and the unit of every difference here",
    "ESS": "effective sample size: how many independent draws the chains are worth",
    "R-hat": "how well the chains agree; 1 is perfectly",
}
# Any page whose first screen uses one of these explains it.
_WHERE_USED = {
    "call": "a gene, or another finding, that is sure enough to be listed",
    "expected false discovery rate (EFDR)": "the share of a list's calls that is expected to be wrong",
    "over-dispersion": "how much more a gene varies from cell to cell than counting alone explains",
    "residual over-dispersion": "a gene's over-dispersion beyond what is usual at its mean",
    "labelling": "a way of dealing the conditions out to the subjects",
    **{term: _GENERAL[term] for term in ("ESS", "R-hat")},
    "doublet": "two cells that were counted as one",
    "program": "a set of genes that rise and fall together from cell to cell",
    "size factor": "how many counts a cell yields, against a typical cell",
    "stray count": "a lone count that is far beyond what its gene's other counts explain",
    "foreign cell": "a doublet with another cell type, or a cell of another type",
    "ambient RNA": "RNA from broken cells, which is counted in every droplet",
    "trend": "the curve of over-dispersion against the mean, across genes",
    "contamination": "the weight of a Gamma distribution in the prior of over-dispersion, from 0 for a log-normal "
    "prior alone to 1 for a Gamma alone",
    "s2_mu": "the variance of the prior on log mu",
    "s2_delta": "the variance of the prior on log delta",
    "a_delta": "the shape of the Gamma prior on delta",
    "s2_beta": "the variance of the prior on the trend's coefficients",
    "eta": "the degrees of freedom of the genes' scatter about the trend",
    "b_sigma2": "the scale of the prior on sigma2",
}


def explained(own: Mapping[str, str], text: str) -> tuple[dict[str, str], dict[str, str]]:
    """The terms that a text uses, and the rest of a page's ``own``. A term may have a second name in brackets."""

    def names(term: str) -> list[str]:
        return term.removesuffix(")").split(" (")

    taken = {name for term in own for name in names(term)}
    every = {**{term: words for term, words in _WHERE_USED.items() if taken.isdisjoint(names(term))}, **own}
    patterns = {term: rf"(?<![\w'])({'|'.join(map(re.escape, names(term)))})s?\b" for term in every}
    used = {term: words for term, words in every.items() if re.search(patterns[term], text, re.IGNORECASE)}
    return used, {term: words for term, words in own.items() if term not in used}


def terms(model: "Model") -> dict[str, str]:
    """The model's own symbols, and the terms that every check uses."""
    return {**model.terms, **_GENERAL}
