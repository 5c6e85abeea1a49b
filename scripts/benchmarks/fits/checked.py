"""check-calls on the monocytes of eight donors, under our rule and BASiCS's."""

import pyvalid

from ..bench import Bench, Figures
from ..scoring import QUIET
from ..studies import KANG, path_of
from ._shared import TOKEN_RUN


def measure(bench: Bench) -> Figures:
    where = {"cell_type": KANG["kang_monocytes"]}
    fit = pyvalid.fit(path_of(bench, "kang_monocytes"), where=where, batch="donor", **TOKEN_RUN, **QUIET)
    for prior, sims in bench.cases({"learned": 8, "basics": 2}).items():
        result = pyvalid.check_calls(fit, change_prior=prior, sims=bench.size(sims, 2), seed=bench.seeds[0], **QUIET)
        yield f"--change-prior {prior}"
        yield result.blocks.drop(columns="reading")
        yield result.plan
