"""Plain words for the symbols and terms on a report's first screen."""

from pyvalid.models.basics.model import Basics
from pyvalid.models.model import Model

_BASICS = {
    "mu": "a gene's mean expression",
    "delta": "its over-dispersion: variability between cells beyond counting noise",
    "epsilon": "its variability against that of genes with the same mean",
    "phi": "a cell's size, as mRNA content",
    "nu": "the share of a cell's molecules that is captured and counted, up to a scale",
    "s": "the expected value of nu",
    "theta": "a batch's technical noise",
    "beta": "the trend of delta with mu",
    "sigma2": "the scatter of the genes about that trend",
}
_GENERAL = {
    "block": "all the parameters of one kind",
    "posterior sd": "an estimate's own uncertainty, and the unit of every difference here",
    "ESS": "effective sample size: how many independent draws the chains are worth",
    "R-hat": "how well the chains agree; 1 is perfectly",
}


def terms(model: Model) -> dict[str, str]:
    """The model's own symbols, if it is BASiCS, and the terms that every check uses."""
    return ({name: _BASICS[name] for name in model.parameters} if isinstance(model, Basics) else {}) | _GENERAL
