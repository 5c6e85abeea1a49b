"""``perturb``: fit every response shape to every gene, and choose between them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyvalid.analysis.perturb import BAYES_FACTOR, METHODS
from pyvalid.analysis.perturb.model_choice import at_stake
from pyvalid.analysis.perturb.result import DoseResponses
from pyvalid.data.counts import Counts
from pyvalid.data.options import DataOptions
from pyvalid.engines.doses import fit_doses, prepare_doses
from pyvalid.engines.evidence import log_evidence
from pyvalid.engines.settings import RunOptions, Settings
from pyvalid.models.perturbation import PAPER_RESPONSES
from pyvalid.models.perturbation.model import DoseOptions, Perturbation
from pyvalid.models.perturbation.responses import RESPONSES
from pyvalid.posterior import PROB
from pyvalid.posterior.fit import Fit
from pyvalid.posterior.importance import K_HAT_LIMIT, gene_k_hat
from pyvalid.support.errors import EngineError, InputError, some
from pyvalid.support.options import public
from pyvalid.support.progress import say
from pyvalid.support.tidying import tidying_last
from pyvalid.support.wording import amount

_MOST_EVIDENCE_ERROR = 0.5


class PerturbOptions(DoseOptions, DataOptions, RunOptions):
    """The options of ``perturb``."""


@public(progress=True)
@tidying_last()  # a finished model's checkpoint is needed until the last is done
def perturb(
    source: Any,
    *,
    dose: str,
    responses: str | Sequence[str] = PAPER_RESPONSES,
    engine: str | None = None,
    bayes_factor: float = BAYES_FACTOR,
    prob: float = PROB,
    **options: Unpack[PerturbOptions],
) -> DoseResponses:
    """Find how each gene responds to a dose.

    Parameters
    ----------
    source
        A path, an AnnData, a DataFrame or Counts.
    dose
        The column of the cell table that holds each cell's dose.
    responses
        The shapes to choose between. ``"nothing"`` is always among them.
    engine
        ``"nuts"``, ``"vi"``, or by default ``"screen"``: VI for all genes, then NUTS where VI's diagnostics fail and
        it matters. With the paper's preset the default is ``"nuts"``.
    bayes_factor
        The simplest shape is chosen unless another's evidence is this many times as great.
    prob
        The probability that each interval holds.
    priors
        Hyperparameters by name, as in docs/guide/perturbation.md. Each is one number, or one for each gene.

    Returns
    -------
    DoseResponses
        Each gene's best shape and its effect in ``genes``, and a Fit for each shape in ``fits``.
    """
    began, as_paper = time.perf_counter(), options.get("preset") == "paper"
    engine = engine or ("nuts" if as_paper else METHODS[0])
    if engine not in METHODS:
        raise InputError(f"perturb's engines are {', '.join(METHODS)}, not {engine!r}.")
    if not (1 <= bayes_factor < np.inf and 0 < prob < 1):
        raise InputError("`bayes_factor` must be at least 1, and `prob` between 0 and 1.")
    wanted = ["nothing", *([responses] if isinstance(responses, str) else responses)]
    if len(set(wanted)) < 2:
        raise InputError("Name a response to compare with nothing, such as linear.")
    models, counts, settings = prepare_doses(source, wanted, {**options, "dose": dose})
    order = sorted(models, key=lambda name: (len(models[name].parameters), list(RESPONSES).index(name)))
    first = "nuts" if engine == "nuts" else "vi"
    settings.suit(first)
    if engine == "vi":
        settings.require_no_chain_options()

    fits, evidence, sound = {}, pd.DataFrame(index=counts.genes), pd.DataFrame(index=counts.genes)
    for name in order:
        say(f"Fitting {name} by {first}.", show=settings.progress)
        fits[name], evidence[name], sound[name] = _fit(models[name], counts, settings, first, as_paper)
    engines, screen_seconds = pd.DataFrame(first, counts.genes, order), time.perf_counter() - began

    # A rerun changes an evidence, and that can put another model at stake.
    while engine == "screen" and (due := _due(evidence, ~sound & (engines == "vi"), bayes_factor)):
        for name, genes in due.items():
            say(f"Fitting {name} again by nuts for {amount(len(genes), 'gene')}.", show=settings.progress)
            subset, rows = counts.select(genes=genes), counts.genes[genes]
            again = _fit(models[name].select(genes), subset, settings, "nuts", as_paper)
            fits[name] = _spliced(fits[name], again[0], genes)
            evidence.loc[rows, name], sound.loc[rows, name], engines.loc[rows, name] = *again[1:], "nuts"
    if (lost := ~np.isfinite(evidence).all(axis=1)).any():
        raise EngineError(f"The evidence is not finite for {some(counts.genes[lost])}. Check the priors.")
    seconds = {"first_pass": screen_seconds, "total": time.perf_counter() - began}
    return DoseResponses(fits, evidence, sound, engines, bayes_factor, prob, settings.seed, seconds)


def _fit(
    model: Perturbation, counts: Counts, settings: Settings, engine: str, as_paper: bool
) -> tuple[Fit, NDArray, NDArray]:
    """The fit, each gene's log evidence, and whether its diagnostics pass."""
    fit = fit_doses(model, counts, settings, engine, as_paper=as_paper)
    evidence, error = log_evidence(fit, replace(settings, progress=False))
    sound = ~fit.convergence.unconverged_genes(model.parameters) & (error <= _MOST_EVIDENCE_ERROR)
    return fit, evidence, sound & (gene_k_hat(fit) <= K_HAT_LIMIT if engine == "vi" else True)


def _due(evidence: pd.DataFrame, failed: pd.DataFrame, bayes_factor: float) -> Mapping[str, NDArray]:
    genes = {name: np.flatnonzero(failed[name] & at_stake(evidence, bayes_factor, name)) for name in evidence.columns}
    return {name: rows for name, rows in genes.items() if len(rows)}


def _spliced(fit: Fit, again: Fit, genes: NDArray) -> Fit:
    """``fit``, whose arrays are reused, with the draws of some genes replaced."""
    for name in fit.model.parameters:
        fit.flat(name)[:, :, genes] = again.flat(name)
        fit.convergence.ess[name][genes] = again.convergence.ess[name]
        fit.convergence.rhat[name][genes] = again.convergence.rhat[name]
    rerun = [*fit.run.details.get("rerun", []), *again.counts.genes]
    note = f"NUTS replaced VI's draws for {amount(len(rerun), 'gene')}. The others are approximate."
    seconds = (fit.run.seconds or 0) + (again.run.seconds or 0)
    divergences = np.array(fit.run.details.get("gene_divergences", [0] * len(fit.counts.genes)))
    divergences[genes] = again.run.details["gene_divergences"]
    details = {**fit.run.details, "rerun": rerun, "gene_divergences": divergences.tolist()}
    run = replace(fit.run, engine="screen", seconds=seconds, notes=(note,), details=details)
    return replace(fit, run=run, convergence=fit.convergence.with_divergences(details, fit.model.parameters))
