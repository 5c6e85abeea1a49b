"""Fast, checked posteriors for BASiCS."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that `pyvalid --help` does not wait for JAX or pandas.
_PUBLIC = {
    "Basics": "models.basics",
    "Counts": "data.counts",
    "EngineError": "errors",
    "Fit": "posterior.fit",
    "InputError": "errors",
    "Perturbation": "models.perturbation.model",
    "NumPyroModel": "models.custom",
    "Priors": "models.priors",
    "Run": "posterior.fit",
    "Settings": "engines.settings",
    "check_calls": "studies.check_calls",
    "convert": "engines.conversion",
    "crosscheck": "checks.crosscheck",
    "denoise": "analysis.denoise",
    "differential": "analysis.differential",
    "filter_counts": "data.filters",
    "fit": "engines.fitting",
    "inspect": "data.inspection",
    "load_fit": "posterior.fit",
    "perturb": "studies.perturb",
    "read_counts": "data.read",
    "ppc": "checks.ppc",
    "recovery": "checks.recovery",
    "sbc": "checks.sbc",
    "sensitivity": "checks.sensitivity",
    "response": "models.perturbation.responses",
    "simulate": "models.simulation",
    "simulate_groups": "analysis.planted",
    "simulate_doses": "models.perturbation.generator",
    "summary": "checks.summary",
    "validate": "studies.validate",
    "vi_check": "checks.vi_check",
    "variable": "analysis.variable",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'pyvalid' has no attribute {name!r}")
    return getattr(import_module(f"pyvalid.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
