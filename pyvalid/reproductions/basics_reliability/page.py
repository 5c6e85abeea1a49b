"""The report of ``reproduce basics-reliability``: the claims, why theta fails, and the paper's figures."""

from dataclasses import asdict
from functools import partial
from typing import Any

import pandas as pd

from pyvalid.checks.ppc import figures as ppc_figures
from pyvalid.checks.recovery import figures as recovery_figures
from pyvalid.checks.recovery.estimates import BAND
from pyvalid.checks.sbc import figures as sbc_figures
from pyvalid.checks.sensitivity import figures as sensitivity_figures
from pyvalid.report.methods import of_engine
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.reproductions.basics_reliability.claims import spread_finding, theta_finding
from pyvalid.reproductions.basics_reliability.experiments import FULL, VARIANTS, Experiments
from pyvalid.reproductions.basics_reliability.result import ReliabilityStudy

_PAPER_BLOCKS = ("delta", "s", "theta", "phi", "nu", "mu")
_OTHER_SIMULATOR = (
    " The paper's regression data came from a simulator with no intercept and a residual variance fixed at 0.5, so not "
    "from the model that it fitted. Ours come from the fitted model, with a tamer prior on beta and sigma2."
)


type Tables = dict[str, pd.DataFrame]


def page(study: ReliabilityStudy) -> Page:
    found, size, tables = study.experiments, study.experiments.size, study.tables
    explained, headline = theta_finding(found)
    runs = [
        *(part for each in found.recoveries.values() for part in (each.runs, each.refits)),
        found.contamination.runs,
        *found.between_runs.values(),
        *(each.runs for each in dict.fromkeys([*found.calibrations.values(), *found.theta.values()])),
    ]
    failed, fitted = sum(len(each.failures) for each in runs), sum(len(each.records) for each in runs)
    facts = [
        "Li, López-García and Cutillo (2021), Simulation-based evaluation of the reliability of Bayesian "
        "hierarchical models for sc-RNAseq data. The data sets are new draws from the paper's priors.",
        f"Engine {found.engine}: {size.replicates} runs for each recovery, {size.contamination_replicates} for "
        f"each contamination, and {size.sims} simulations for each calibration"
        + (", as in the paper." if size == FULL else ", which is fewer than the paper has."),
        f"{failed:,} of {failed + fitted:,} fits failed.",
    ]
    if any(each.engine.startswith("basics") for each in found.theta.values()):
        facts.append(
            "In R the ESS rule is applied to theta alone, and the truth is ranked among 25 draws, not 50. The table "
            "of theta gives each number of simulations."
        )
    return Page(
        title="The reliability of BASiCS, reproduced",
        verdict=None,
        headline=headline,
        advice="In a calibration, keep every simulated cell: dropping the empty ones removes the evidence for a "
        "large theta." * explained,
        facts=facts,
        terms={
            "theta": "a batch's technical noise",
            "delta": "a gene's over-dispersion",
            "calibration": "fitting simulated data, to see whether the truth falls evenly among the draws",
            "mean rank": "the share of draws below the truth; 0.5 is right",
        },
        sections=[
            Section(
                "Claims", [Table("claims", "The paper's claims, in our words, and our results.", tables["claims"])]
            ),
            _theta(found, tables),
            _recovery(found, tables),
            _between_runs(found, tables),
            _predictions(found),
            _contamination(found, tables),
            _calibration(found, tables),
        ],
        summary={
            "engine": found.engine,
            "size": asdict(size),
            "failed_fits": failed,
            "theta_explained_by_preprocessing": explained,
            "spread_explained_by_stale_design": spread_finding(found)[0],
            "between_runs": tables["between-runs"].reset_index().to_dict("records"),
            "theta": tables["theta"].reset_index().to_dict("records"),
            "claims": tables["claims"].to_dict("records"),
        },
    )


def _theta(found: Experiments, tables: Tables) -> Section:
    ranks = {f"{engine}, {data}": each.ranks["theta"] for (engine, data), each in found.theta.items()}
    caption = "Ranks of theta without regression, with the 95% simultaneous band. A dip means draws that are too low."
    return Section(
        "Why theta fails",
        [
            "BASiCS refuses a cell with no counts, and the paper's prior makes many. Dropping them removes the low "
            "tail of nu, which is the evidence for a large theta. The fitted model knows nothing of that.",
            Picture("theta", caption, lambda: sbc_figures.first(ranks, columns=2)),
            Table("theta", "A right engine has a mean rank of 0.5.", tables["theta"]),
        ],
    )


def _recovery(found: Experiments, tables: Tables) -> Section:
    recoveries, parts = found.recoveries, list[Picture | Table]()
    for number, (variant, result) in enumerate(recoveries.items(), 1):
        draw = partial(recovery_figures.intervals, {"delta": result.parameters["delta"]}, {"delta": True})
        parts.append(_figure(number, "True delta against its median, mean and intervals", variant, draw))
    panels = {f"{name}, {variant}": (name, each) for name in ("delta", "mu") for variant, each in recoveries.items()}
    truths = {title: each.runs.stack(f"truth.{name}")[0] for title, (name, each) in panels.items()}
    medians = {title: each.refits.stack(name) for title, (name, each) in panels.items()}
    draw = partial(recovery_figures.medians, truths, medians, dict.fromkeys(panels, True), BAND, columns=2)
    parts.append(Picture("fig3", f"Fig 3. Every run's medians, and the 20% band.{_OTHER_SIMULATOR}", draw))
    parts.append(Table("estimates", "Point estimates against the truth.", tables["estimates"]))
    return Section("Recovery", parts)


def _between_runs(found: Experiments, tables: Tables) -> Section:
    caption = (
        "Two runs on each data set, whose trend is drawn as widely as the paper's. log_spread is the sd of the log of "
        "delta's median between runs, and least and most its range over the data sets. spread_sd is the same in "
        "posterior sds, and monte_carlo_sd what the length of the runs alone would give."
    )
    parts: list[str | Table] = [spread_finding(found)[1], Table("between-runs", caption, tables["between-runs"])]
    return Section("Why runs differ", parts)


def _predictions(found: Experiments) -> Section:
    caption, parts = "Predictions of four counts picked at random; the line is the observed count", []
    for number, (variant, result) in enumerate(found.predictions.items(), 4):
        draw = partial(ppc_figures.entries, result.predictions.entries, result.entries)
        parts.append(_figure(number, caption, variant, draw))
    return Section("Posterior predictions", parts)


def _contamination(found: Experiments, tables: Tables) -> Section:
    result = found.contamination
    question, genes = result.questions[0], found.extreme_genes
    curves = [result.curves(question, name, gene) for gene in (genes[0], genes[-1]) for name in ("delta", "mu")]
    caption = "Fig 6. Each run's posterior, for the gene whose delta moves most (top) and least (bottom)."
    picture = Picture("fig6", caption, lambda: sensitivity_figures.posteriors(curves, columns=2))
    about = "Table I. Medians and 89% intervals of two genes that move most, and two least."
    return Section("Contamination of the prior", [picture, Table("table1", about, tables["table1"])])


def _calibration(found: Experiments, tables: Tables) -> Section:
    caption = "Ranks of the first gene and cell after the paper's preprocessing, with the 95% simultaneous band"
    parts: list[Picture | Table] = []
    for number, (variant, result) in enumerate(found.calibrations.items(), 7):
        ranks = {name: result.ranks[name] for name in _PAPER_BLOCKS}
        parts.append(_figure(number, caption, variant, partial(sbc_figures.first, ranks, whole=True)))
    parts.append(Table("calibration", "The same runs, over every gene and cell.", tables["calibration"]))
    return Section("Calibration", parts)


def _figure(number: int, caption: str, variant: str, draw: Any) -> Picture:
    note = _OTHER_SIMULATOR * VARIANTS[variant]
    return Picture(f"fig{number}", f"Fig {number}, with {variant}. {caption}.{note}", draw)


def methods(result: ReliabilityStudy) -> str:
    return (
        "The experiments of Li et al. 2021 on BASiCS (Vallejos et al. 2015; Eling et al. 2018) were repeated with "
        f"{of_engine(result.experiments.engine)}: recovery of known parameters, posterior predictive checks, "
        "sensitivity to the prior on delta, and simulation-based calibration (Talts et al. 2018)."
    )
