"""``vi-check``: for which quantities, and which genes, can VI stand in for MCMC?"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from pyvalid.checks.crosscheck.comparable import require_same_posterior
from pyvalid.checks.crosscheck.run import MARGIN
from pyvalid.checks.verdicts import FALSE_ALARM, check_false_alarm
from pyvalid.checks.vi.comparison import Comparison
from pyvalid.checks.vi.result import ViCheck
from pyvalid.engines.doses import fit_doses, prepare_doses
from pyvalid.engines.fitting import find_engine, prepare
from pyvalid.engines.settings import Engine, Settings
from pyvalid.models.model import Model
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike

_APPROXIMATE = ("vi", "screen")


def vi_check(
    source: Any,
    *,
    vi: Fit | PathLike | None = None,
    engine: str | Engine | None = None,
    model: Model | None = None,
    responses: str | Sequence[str] | None = None,
    margin: float = MARGIN,
    false_alarm: float = FALSE_ALARM,
    **options: Any,
) -> ViCheck:
    """Fit by VI and compare with MCMC. ``source`` is an MCMC fit (a Fit or its ``.nc`` file), or counts to fit.

    Counts are fitted with BASiCS by ``engine``, or with the perturbation models ``responses`` if ``dose`` is among the
    options, which are those of ``fit`` and ``perturb``. ``vi`` is a VI fit to use in place of a new one.
    """
    check_false_alarm(false_alarm)
    if not margin > 0:
        raise InputError(f"The margin must be above 0, not {margin}.")
    if isinstance(source, Fit) or (isinstance(source, str | os.PathLike) and str(source).endswith(".nc")):
        chosen = {"engine": engine, "model": model, "responses": responses}
        pairs = {"": _beside(load_fit(source), vi, options | {name: v for name, v in chosen.items() if v})}
    elif vi is not None:
        raise InputError("--vi goes with an MCMC fit (.nc) of the same data, not with counts.")
    elif engine in _APPROXIMATE:
        raise InputError("--engine names the MCMC engine that VI is compared with. Choose another, such as nuts.")
    elif "dose" in options:
        if engine not in (None, "nuts") or model is not None:
            raise InputError("With --dose the models are the responses and the engine is nuts, so leave those out.")
        models, counts, settings = prepare_doses(source, responses, options)
        pairs = {
            name: [fit_doses(each, counts, settings, way, as_paper=each.preset == "paper") for way in ("nuts", "vi")]
            for name, each in models.items()
        }
    elif stray := [name for name in ("library", "dose_scale") if name in options] + ["response"] * bool(responses):
        raise InputError(f"--{stray[0].replace('_', '-')} is for the perturbation models, so it needs --dose.")
    else:
        sample = find_engine(engine or ("gibbs" if model is None or model.describe()["family"] == "basics" else "nuts"))
        model, counts, settings = prepare(source, model, options)
        model = model.resolve(counts)
        pairs = {"": [sample(model, counts, settings), _approximate(model, counts, settings)]}
    comparisons = {name: Comparison.of(mcmc, fit, margin, false_alarm) for name, (mcmc, fit) in pairs.items()}
    return ViCheck(comparisons, margin, false_alarm)


def _beside(mcmc: Fit, vi: Fit | PathLike | None, options: Mapping[str, Any]) -> list[Fit]:
    if mcmc.run.engine in _APPROXIMATE:
        raise InputError("The fit to compare with is itself by VI. Give an MCMC fit, and this one as --vi.")
    if stray := sorted(options.keys() - {field.name for field in fields(Settings)}):
        raise InputError(f"The fit has its own data, model and engine, so leave out --{stray[0].replace('_', '-')}.")
    if vi is None:
        return [mcmc, _approximate(mcmc.model, mcmc.counts, Settings(**{"progress": True, **options}))]
    require_same_posterior(mcmc, vi := load_fit(vi))
    return [mcmc, vi]


def _approximate(model: Model, counts: Any, settings: Settings) -> Fit:
    return find_engine("vi")(model, counts, settings)
