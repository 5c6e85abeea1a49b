"""Engine ``basics-patched``: the R loop in r/patched.R over BASiCS's compiled steps. It samples the stated model."""

from pyvalid.data.counts import Counts
from pyvalid.engines.r.chains import basics_model, run_chains
from pyvalid.engines.r.timing import time_chains
from pyvalid.engines.settings import Settings
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit


def sample(model: Model, counts: Counts, settings: Settings) -> Fit:
    """Like the engine ``basics``, but for any contamination, with empty cells, and without its known departures."""
    return run_chains(basics_model(model, "basics-patched"), counts, settings, patched=True)


def estimate_seconds(model: Model, counts: Counts, settings: Settings) -> float:
    """How long ``sample`` will take if it is called next. Finding out takes R's start-up and a second or two."""
    return time_chains(basics_model(model, "basics-patched"), counts, settings, patched=True)
