"""The register of model families, by which a saved fit finds the class of its model."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from pyvalid.models.model import Model
from pyvalid.support.errors import InputError
from pyvalid.support.options import public

# These are imported on use. A saved fit holds only a family's name, so it can never choose what is imported.
_BUILT_IN = {
    "basics": "pyvalid.models.basics.model:Basics",
    "perturbation": "pyvalid.models.perturbation.model:Perturbation",
    "samples": "pyvalid.study.joint.model:MultiSample",
}
_registered: dict[str, type[Model]] = {}


@public()
def register_family[Family: type[Model]](family: Family) -> Family:
    """Let ``load_fit`` open the fits of a family of your own. Use it as a class decorator.

    Parameters
    ----------
    family
        A subclass of ``Model`` whose class attribute ``family`` is a name of its own.

    Returns
    -------
    type
        The same class.
    """
    name = getattr(family, "family", Model.family)
    holder = _registered.get(name, family)
    # A class may replace its own earlier definition, as when a notebook's cell is run again.
    redefined = (holder.__module__, holder.__qualname__) == (family.__module__, family.__qualname__)
    if name in (*_BUILT_IN, Model.family) or not redefined:
        raise InputError(f"The name {name!r} is taken. Give {family.__name__} a class attribute `family` of its own.")
    _registered[name] = family
    return family


def model_from(description: Mapping[str, Any]) -> Model | None:
    """The model that gave this description, or None if its family is not in the register."""
    name = description["family"]
    family = resolve_name(_BUILT_IN[name]) if name in _BUILT_IN else _registered.get(name)
    return None if family is None else family.from_description(description)
