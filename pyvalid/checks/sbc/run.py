"""``sbc``: simulation-based calibration (Talts et al. 2018) of an engine, over every parameter."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyvalid.checks.design import Design
from pyvalid.checks.ess_rule import fit_to_rule, least_ess
from pyvalid.checks.repeats import Fitter
from pyvalid.checks.sbc.result import Calibration
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.data.counts import Counts
from pyvalid.engines.settings import Engine
from pyvalid.models.model import Model
from pyvalid.posterior.exchange import LOG_LIKELIHOOD, players
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.ranks import UNRANKED, rank_block
from pyvalid.replicates.runner import check_count, replicate
from pyvalid.support.errors import InputError, some
from pyvalid.support.files import PathLike


@dataclass(frozen=True, eq=False)
class _Trial:
    design: Design
    fitter: Fitter
    rank_draws: int
    ess_for: tuple[str, ...]
    most_growth: float

    def __call__(self, index: int, rng: np.random.Generator) -> dict[str, Any]:
        began, simulation = time.perf_counter(), self.design.draw(rng)
        fit, reruns = fit_to_rule(self.fitter, simulation, self.ess_for, self.most_growth, rng)
        total = fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
        if total < self.rank_draws:
            raise InputError(f"Ranks need {self.rank_draws} draws, but the engine gave {total}. Give more --draws.")
        record: dict[str, Any] = {f"ess.{name}": least_ess(fit, name) for name in fit.model.parameters}
        positions = np.arange(1, self.rank_draws + 1) * total // self.rank_draws - 1
        for name, cast in players(simulation, fit, positions).items():
            ranks, record[f"scores.{name}"], record[f"inflation.{name}"] = rank_block(cast.reshape(len(cast), -1), rng)
            record[f"missing.{name}"] = (ranks == UNRANKED).mean()
            if name != LOG_LIKELIHOOD:
                ranks = self.design.spread(name, ranks.reshape(cast.shape[1:]), simulation.counts, UNRANKED)
            record[f"ranks.{name}"] = ranks
        record[f"ess.{LOG_LIKELIHOOD}"] = min(record[f"ess.{name}"] for name in fit.model.parameters)
        sizes = {"genes": len(simulation.counts.genes), "cells": len(simulation.counts.cells), "reruns": reruns}
        return record | sizes | {"iterations": total * (fit.run.thin or 1), "seconds": time.perf_counter() - began}


def sbc(
    *,
    sims: int = 200,
    engine: str | Engine = "gibbs",
    model: Model | None = None,
    like: Counts | Fit | PathLike | None = None,
    drop_empty_cells: bool = False,
    rank_draws: int = 50,
    ess_for: Sequence[str] = (),
    most_growth: float = 100,
    false_alarm: float = FALSE_ALARM,
    **options: Any,
) -> Calibration:
    """Simulate ``sims`` data sets, fit each, and test whether the truth ranks uniformly among ``rank_draws`` draws.

    The data are those of ``simulate``, with its options, unless ``model`` or ``like`` is given. ``like`` is Counts
    whose genes and cells to use, or a fit whose size and expression range to imitate.

    A fit (one chain by default) is run again until its least ESS, over the blocks ``ess_for`` or all of them, reaches
    ``min_ess`` (``rank_draws`` by default), but at no more than ``most_growth`` times its first length. The other
    options are those of ``Settings`` and ``Placement``.
    """
    check_count(sims, "--sims")
    check_false_alarm(false_alarm)
    if not (rank_draws in range(5, 1001) and 1 <= most_growth < np.inf):
        raise InputError("--rank-draws must be a whole number from 5 to 1,000, and --most-growth at least 1.")
    options = {"chains": 1, "min_ess": rank_draws} | options
    fitter, placement = Fitter.from_options(engine, options)
    if (min_ess := fitter.settings.min_ess) < rank_draws:
        raise InputError(f"Ranking {rank_draws} draws needs a --min-ess of at least that, not {min_ess:g}.")
    design = Design.from_options(model, like, drop_empty_cells, fitter.settings.seed, options)
    blocks = (ess_for,) if isinstance(ess_for, str) else tuple(ess_for) or tuple(design.model.parameters)
    if unknown := [name for name in blocks if name not in design.model.parameters]:
        raise InputError(f"--ess-for names {some(unknown)}, but the blocks are {', '.join(design.model.parameters)}.")
    rule = {"rank_draws": int(rank_draws), "ess_for": blocks, "most_growth": most_growth}
    runs = replicate(
        _Trial(design, fitter, int(rank_draws), blocks, most_growth),
        sims,
        seed=fitter.settings.seed,
        identity={"check": "sbc", **fitter.identity(), **design.identity(), **rule},
        label="sbc",
        placement=placement,
    )
    return Calibration(design, fitter.name, runs, min_ess, false_alarm)
