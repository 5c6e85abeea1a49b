"""Engine ``nuts``: NumPyro's No-U-Turn sampler on any model's NumPyro program.

``kernel`` has the transition. ``joint`` runs it on a whole program, and ``genes`` on each of many independent genes.
"""

import time

from pyvalid.data.counts import Counts
from pyvalid.engines.memory import require_fit_memory
from pyvalid.engines.nuts import genes, joint
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit, Run


def sample(model: Model, counts: Counts, settings: Settings, *, plain: bool = False) -> Fit:
    """Sample the posterior of a resolved model.

    ``plain`` runs independent genes as the second paper did: with NumPyro's defaults, in the model's own coordinates.
    """
    require_fit_memory("nuts", model, counts, settings)
    began, program = time.perf_counter(), model.program(counts)
    if program.independent:
        draws, convergence, record = genes.sample(model, counts, settings, program, plain)
    else:
        draws, convergence, record = joint.sample(model, counts, settings, program)
    run = Run(engine="nuts", seed=settings.seed, seconds=time.perf_counter() - began, **record)
    return Fit.from_arrays(draws, model, counts, run, convergence=convergence)
