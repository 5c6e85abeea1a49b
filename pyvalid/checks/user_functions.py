"""A user's simulator and test quantities: Python functions, or files of Python or R that define them."""

import runpy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

import bridge
from pyvalid.data.counts import Counts
from pyvalid.models.model import Model, Values, with_defaults
from pyvalid.models.simulation import Simulation
from pyvalid.support.errors import EngineError, InputError, some
from pyvalid.support.files import PathLike
from pyvalid.support.fingerprint import function_name

SIMULATOR_ADVICE = "The model differs from the simulator, or the engine is wrong. Leave out --simulator to tell which."

type Simulator = Callable[[Counts, np.random.Generator], Mapping[str, ArrayLike]]
"""Gives the true value of each block, the ``counts`` (gene, cell) and any ``spike_counts``, for a design."""
type Quantities = Callable[[Values, Counts], Mapping[str, ArrayLike]]
"""Gives named numbers or arrays, from one value of every parameter and the counts."""


def find_simulator(given: Simulator | Model | PathLike, like: Counts) -> Simulator:
    """The function itself, a model's own simulator, or the function ``simulate`` of a file."""
    if hasattr(given, "draw_prior"):
        model: Any = given
        return _ModelSimulator(with_defaults(model).resolve(like))
    return _find(given, "simulator", "simulate", _RSimulator)


def find_quantities(given: Quantities | PathLike) -> Quantities:
    """The function itself, or the function ``quantities`` of a file."""
    return _find(given, "quantities", "quantities", _RQuantities)


def simulate_with(simulator: Simulator, model: Model, like: Counts, rng: np.random.Generator) -> Simulation:
    """A data set from the user's simulator, to be fitted with ``model``. Its truth has the blocks that both know."""
    found = _call("simulator", simulator, like, rng)
    truth = {name: found[name] for name in model.parameters if name in found}
    # R gives a single number as a vector.
    truth |= {name: value.squeeze() for name, value in truth.items() if not model.parameters[name].dims}
    if not truth:
        raise EngineError(f"The simulator gave {some(found)}, but none of the model's {some(model.parameters, 12)}.")
    if unusable := [name for name, value in truth.items() if not np.isfinite(value).all()]:
        raise EngineError(f"The simulator gave values of {some(unusable)} that are not finite.")
    counts = replace(like, matrix=sparse.csr_array(_counts(found, "counts", like.matrix.shape)))
    if "spike_counts" in found or (model.needs_spikes and like.has_spikes):
        counts = replace(counts, spike_counts=_counts(found, "spike_counts", like.spike_counts.shape))
    return Simulation(counts, truth, model)


def evaluate(quantities: Quantities, values: Values, counts: Counts) -> dict[str, NDArray]:
    """Each test quantity, as a flat array."""
    return {name: value.ravel() for name, value in _call("function for quantities", quantities, values, counts).items()}


def _call(role: str, function: Callable[..., Any], *arguments: Any) -> dict[str, NDArray]:
    """Whatever goes wrong is an EngineError. It may depend on the truth, so it must never count as a refused fit."""
    try:
        found = function(*arguments)
        if isinstance(found, Mapping) and found:
            return {str(name): np.asarray(_dense(value), dtype=float) for name, value in found.items()}
    except Exception as error:
        raise EngineError(f"The {role} {function_name(function)} failed. {type(error).__name__}: {error}") from error
    raise EngineError(f"The {role} must return numbers by name (a dict, or a named list in R), not {found!r:.60}.")


def _dense(value: Any) -> Any:
    return value.toarray() if sparse.issparse(value) else value


def _counts(found: Mapping[str, NDArray], name: str, shape: tuple[int, ...]) -> NDArray[np.int64]:
    if name not in found or found[name].shape != shape:
        gave = f"the shape {found[name].shape}" if name in found else "none"
        raise EngineError(f"The simulator must give {name!r} of shape {shape}, a column for each cell. It gave {gave}.")
    values = found[name]
    if not ((values >= 0) & (values < 2**31) & (values == np.round(values))).all():
        raise EngineError(f"The simulator's {name!r} must be whole numbers from 0 to 2^31 - 1.")
    return values.astype(np.int64)


def _find(given: Any, option: str, name: str, in_r: Callable[[Path], Any]) -> Any:
    if callable(given):
        return given
    path = Path(given).expanduser().absolute() if isinstance(given, str | Path) else None
    if path is None or path.suffix.lower() not in (".py", ".r") or not path.is_file():
        raise InputError(f"`{option}` must be a function or an existing .py or .R file, not {str(given)!r:.80}.")
    if path.suffix.lower() == ".r":
        return in_r(path)
    if str(path.parent) not in sys.path:  # Like a script, the file may import the modules beside it.
        sys.path.append(str(path.parent))
    try:
        function = runpy.run_path(str(path)).get(name)
    except Exception as error:
        raise InputError(f"{given} cannot be run. {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InputError(f"{given} must define a function called {name}.")
    return function


@dataclass(frozen=True, eq=False)
class _ModelSimulator:
    model: Model

    @property
    def __name__(self) -> str:
        return str(self.model)

    def __call__(self, like: Counts, rng: np.random.Generator) -> dict[str, Any]:
        drawn = Simulation.draw(self.model, like, rng)
        spikes = {"spike_counts": drawn.counts.spike_counts} if drawn.counts.has_spikes else {}
        return {**drawn.truth, "counts": drawn.counts.matrix, **spikes}


@dataclass(frozen=True)
class _RFunction:
    path: Path

    @property
    def __name__(self) -> str:
        return self.path.name

    def _call(self, name: str, seed: int, **arguments: Any) -> Any:
        return bridge.call("call_user_function", path=str(self.path), name=name, seed=seed, arguments=arguments)


class _RSimulator(_RFunction):
    def __call__(self, like: Counts, rng: np.random.Generator) -> Any:
        design = {"genes": len(like.genes), "cells": len(like.cells), "batch": like.batch_codes + 1}
        return self._call("simulate", int(rng.integers(2**31)), like=design | {"molecules": like.molecules.to_numpy()})


class _RQuantities(_RFunction):
    def __call__(self, values: Values, counts: Counts) -> Any:
        return self._call("quantities", 0, values=values, counts=counts.matrix.toarray())
