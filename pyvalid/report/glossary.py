"""Plain words for the symbols and terms on a report's first screen."""

from pyvalid.models.model import Model

_GENERAL = {
    "block": "all the parameters of one kind",
    "posterior sd": "an estimate's own uncertainty, and the unit of every difference here",
    "ESS": "effective sample size: how many independent draws the chains are worth",
    "R-hat": "how well the chains agree; 1 is perfectly",
}


def terms(model: Model) -> dict[str, str]:
    """The model's own symbols, and the terms that every check uses."""
    return {**model.terms, **_GENERAL}
