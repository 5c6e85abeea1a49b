"""``vi-check``: for which quantities, and which genes, can VI stand in for MCMC?"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from pyvalid.checks import FALSE_ALARM
from pyvalid.checks.crosscheck import MARGIN
from pyvalid.checks.crosscheck.comparable import comparable
from pyvalid.checks.verdicts import check_false_alarm, check_margin
from pyvalid.checks.vi.comparison import ViComparison
from pyvalid.checks.vi.result import ViCheck
from pyvalid.engines.doses import fit_doses, prepare_doses
from pyvalid.engines.fitting import FitOptions, find_engine, prepare
from pyvalid.engines.settings import Engine, RunOptions, Settings
from pyvalid.models.model import Model
from pyvalid.models.perturbation.model import Perturbation
from pyvalid.posterior.excerpts import require_whole
from pyvalid.posterior.fit import Fit, load_fit
from pyvalid.support.errors import InputError
from pyvalid.support.files import PathLike
from pyvalid.support.options import options_of, public

_APPROXIMATE = ("vi", "screen")


@options_of(Perturbation)
class ViCheckOptions(FitOptions, total=False):
    dose: str
    library: str | None
    dose_scale: str


@public(progress=True)
def vi_check(
    source: Any,
    *,
    vi: Fit | PathLike | None = None,
    engine: str | Engine | None = None,
    model: Model | None = None,
    responses: str | Sequence[str] | None = None,
    margin: float = MARGIN,
    false_alarm: float = FALSE_ALARM,
    **options: Unpack[ViCheckOptions],
) -> ViCheck:
    """Fit by variational inference (VI), and compare the result with MCMC.

    Parameters
    ----------
    source
        An MCMC fit (a Fit or its ``.nc`` file), or counts to fit.
    vi
        A VI fit to judge, in place of a new one.
    engine
        The MCMC engine that fits the counts, as in ``fit``: by default, the model's own.
    model
        The model to fit, in place of the BASiCS model that the options describe.
    dose, library, dose_scale, responses
        As in ``perturb``. With ``dose``, each of the perturbation models is fitted by nuts and by VI.
    margin
        The largest difference that counts as none, in posterior sds.
    false_alarm
        How often an exact fit may fail, over all the tests of one model.

    Returns
    -------
    ViCheck
        A verdict for each block, and whether VI is safe for each gene.
    """
    check_false_alarm(false_alarm)
    check_margin(margin)
    if isinstance(source, Fit) or (isinstance(source, str | os.PathLike) and str(source).endswith(".nc")):
        chosen = {"engine": engine, "model": model, "responses": responses}
        pairs = {"": _beside(load_fit(source), vi, {name: v for name, v in chosen.items() if v} | options)}
    elif vi is not None:
        raise InputError("`vi` goes with an MCMC fit (.nc) of the same data, not with counts.")
    elif engine in _APPROXIMATE:
        raise InputError("`engine` names the MCMC engine that VI is compared with. Choose another, such as nuts.")
    elif "dose" in options:
        if engine not in (None, "nuts") or model is not None:
            raise InputError("With `dose` the models are the responses and the engine is nuts, so leave those out.")
        models, counts, settings = prepare_doses(source, responses, options)
        pairs = {
            name: [fit_doses(each, counts, settings, way, as_paper=each.preset == "paper") for way in ("nuts", "vi")]
            for name, each in models.items()
        }
    elif stray := [name for name in ("library", "dose_scale") if name in options] + ["responses"] * bool(responses):
        raise InputError(f"`{stray[0]}` is for the perturbation models, so it needs `dose`.")
    else:
        model, counts, settings = prepare(source, model, options)
        samplers, model = [find_engine(engine or model.default_engine), find_engine("vi")], model.resolve(counts)
        pairs = {"": [sample(model, counts, settings) for sample in samplers]}
    comparisons = {name: ViComparison.of(mcmc, fit, margin, false_alarm) for name, (mcmc, fit) in pairs.items()}
    return ViCheck(comparisons, margin, false_alarm)


def _beside(mcmc: Fit, vi: Fit | PathLike | None, options: Mapping[str, Any]) -> list[Fit]:
    """An MCMC fit, and the VI fit that is given or else a new one."""
    if mcmc.run.engine in _APPROXIMATE:
        raise InputError("The fit to compare with is itself by VI. Give an MCMC fit, and this one as `vi`.")
    if stray := sorted(options.keys() - (RunOptions.__annotations__ if vi is None else {"jobs", "progress"})):
        raise InputError(f"What is already fitted has its own data, model and settings, so leave out `{stray[0]}`.")
    require_whole(mcmc, "vi-check")
    if vi is None:
        return [mcmc, find_engine("vi")(mcmc.model, mcmc.counts, Settings(**options))]
    fits = comparable(mcmc, load_fit(vi))
    if fits[0].model.parameters != fits[1].model.parameters:
        raise InputError("The two fits have different parameters. To compare two programs, use crosscheck.")
    return list(fits)
