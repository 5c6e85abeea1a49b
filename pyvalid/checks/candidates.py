"""The truth beside some of a fit's draws. If the engine is right, nothing tells which of these candidates is which."""

import numpy as np
from numpy.typing import NDArray

from pyvalid.checks.user_functions import Quantities, evaluate
from pyvalid.models.model import Values
from pyvalid.models.simulation import Simulation
from pyvalid.posterior.fit import Fit
from pyvalid.support.errors import EngineError, some

LOG_LIKELIHOOD = "log_likelihood"


def candidates(
    simulation: Simulation, fit: Fit, positions: NDArray[np.intp], quantities: Quantities | None = None
) -> dict[str, NDArray]:
    """For each true block, the log-likelihood and each test quantity, an array of (1 + draw, parameter).

    The truth comes first, and then the draws at these positions along the joined chains.
    """
    draws = [fit.values(*divmod(position, fit.draws.sizes["draw"])) for position in positions]
    pool = [_whole_truth(simulation, {name: np.shape(value) for name, value in draws[0].items()}), *draws]
    found = {name: np.array([np.ravel(each[name]) for each in pool], dtype=float) for name in simulation.truth}
    if all(np.isnan(block).any(axis=0).all() for block in found.values()):
        raise EngineError("The engine drew NaN for every parameter.")
    with np.errstate(all="ignore"):  # An engine's NaN stays NaN, and is counted later.
        found[LOG_LIKELIHOOD] = np.array([[simulation.model.log_likelihood(each, simulation.counts)] for each in pool])
        own = [evaluate(quantities, each, simulation.counts) for each in pool] if quantities else [{}]
    if taken := own[0].keys() & {*draws[0], LOG_LIKELIHOOD}:
        raise EngineError(f"The test quantity {some(sorted(taken))} has the name of a block. Choose another.")
    return found | {name: np.array([each[name] for each in own]) for name in own[0]}


def _whole_truth(simulation: Simulation, shapes: dict[str, tuple[int, ...]]) -> Values:
    """The truth in the shapes of a fit's blocks, with NaN for any that the user's simulator leaves out."""
    truth = {}
    for name, shape in shapes.items():
        value = np.asarray(simulation.truth.get(name, np.full(shape, np.nan)))
        if value.squeeze().shape != tuple(size for size in shape if size != 1):
            raise EngineError(f"The true {name} has the shape {value.shape}, but the engine's draws have {shape}.")
        truth[name] = value.reshape(shape)
    return truth
