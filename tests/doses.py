"""One simulated dose experiment and its fits, shared so that each program compiles once."""

from functools import cache

import pyvalid

SIMULATION = pyvalid.simulate_doses(seed=1)


def model(response, **options):
    return pyvalid.Perturbation(response, library="library", **options).resolve(SIMULATION.counts)


@cache
def fitted(response, engine, **options):
    return pyvalid.fit(SIMULATION.counts, model=model(response), engine=engine, progress=False, **options)
