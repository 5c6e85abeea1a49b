"""``reproduce vi-vs-mcmc``: Figs 1 to 9 and the table of Bitsakis et al., with each claim beside our result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyvalid.analysis.perturb import figures as dose_figures
from pyvalid.checks.vi import figures as vi_figures
from pyvalid.checks.vi.correlations import pair_draws
from pyvalid.engines.settings import Settings
from pyvalid.posterior.fit import Fit
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.report.result import Result
from pyvalid.studies.vi_vs_mcmc import experiments as ways
from pyvalid.studies.vi_vs_mcmc import figures as vi_paper_figures
from pyvalid.studies.vi_vs_mcmc.experiments import DefaultRuns, PaperRuns
from pyvalid.studies.vi_vs_mcmc.findings import LOST, Findings
from pyvalid.support.errors import InputError
from pyvalid.support.progress import progress_bar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DATASETS = 10
_PROB = 0.89


@dataclass(frozen=True, eq=False, repr=False)
class ViReproduction(Result):
    findings: Findings
    paths: dict[str, pd.DataFrame]

    def page(self) -> Page:
        found = self.findings
        accuracy, claims = found.accuracy, found.claims
        causes = (
            "The true switch genes under the Switch model. Coverage is of 89% intervals, and the bias is the median "
            "error of the log2 fold change."
        )
        return Page(
            title="VI against MCMC, reproduced",
            verdict=None,
            headline=f"{claims['reproduced'].sum()} of the paper's {len(claims)} claims are reproduced. Its NUTS loses "
            f"{found.lost(ways.PAPER_NUTS, 'switch_down')} switch_down genes, and our defaults "
            f"{found.lost(ways.ESTIMATED, 'switch_down')}. They choose the true model for "
            f"{accuracy[ways.ESTIMATED]:.0%} of genes, and for {accuracy[ways.GIVEN]:.0%} with --library.",
            advice="For your own data, use `pyvalid perturb` with its defaults, and give --library if you can."
            + f" With fewer than {_DATASETS} data sets a claim may turn on one gene." * (len(found.papers) < _DATASETS),
            terms={
                "VI": "variational inference, a quick approximation",
                "NUTS": "an exact but slower sampler (MCMC)",
                "beta": "a gene's relative change at full effect",
                "gamma": "the dose at which it switches",
                "lost": f"gamma's median is over {LOST} from the truth",
            },
            facts=[
                "Bitsakis, Goel, Jain and Saelens, Variational Inference compared to Markov Chain Monte Carlo for "
                "modelling gene expression. Its generator is not public, so only its qualitative claims can be tested.",
                f"Data sets of 30 genes and 400 cells: {len(found.papers)}. Figs 2, 3 and 7 to 9 are of the first.",
                "The paper's priors, starts and run lengths are used, but each gene has its own step size in NUTS.",
                "Its NUTS is often trapped, so in Figs 3 to 9 and the table the same posterior is sampled by ours.",
            ],
            sections=[
                Section("Claims", [Table("claims", "The paper's claims, in our words, and our results.", claims)]),
                Section("Why switches fail", [*found.explanation, Table("causes", causes, found.causes)]),
                Section(
                    "Our defaults",
                    [
                        Table("confusion", "Genes by their true kind and the model chosen.", found.confusion),
                        Table("recovery", "Every way of fitting, under each gene's true model.", found.recovery),
                    ],
                ),
                Section("The paper's figures", self._figures()),
                Section(
                    "Correlations",
                    [Table("correlations", "Significant Pearson correlations, with log freq.", found.correlations)],
                ),
            ],
            summary={
                "datasets": len(found.papers),
                "true_model_chosen": accuracy,
                "switches": found.causes.to_dict("index"),
                "claims": claims.to_dict("records"),
            },
        )

    def _figures(self) -> list[Picture]:
        found, first = self.findings, self.findings.papers[0]
        truth, scatter = first.simulation.truth, vi_paper_figures.against
        pairs = {name: (each.mcmc, each.vi) for name, each in first.comparisons.items()}
        sides = {kind: list(genes[:2]) for kind, genes in truth.groupby("kind").groups.items()}
        beta = {name: found.parameters(name, "beta") for name in ("linear", "switch")}

        def curves(name: str) -> "Figure":
            genes = sides[f"{name}_up"] + sides[f"{name}_down"]
            return dose_figures.curves([(gene, pairs[name]) for gene in genes], _PROB)

        def joints() -> "Figure":
            gene = sides["switch_up"][0]
            panels = [("freq", "beta", gene), ("freq", "gamma", gene), ("beta", "gamma", gene)]
            draws = [[[pair_draws(fit, name, gene) for name in both] for fit in pairs["switch"]] for *both, _ in panels]
            return vi_figures.joints(pairs["switch"], panels, draws)

        linear_genes = list(truth.index[truth["model"] == "linear"])
        figures: list[tuple[str, Callable[[], Figure]]] = [
            ("The worst switch of all, for VI from init_to_feasible (left) and for NUTS (right)", self._traps),
            ("VI's mean of beta for each switch gene, from two starts", partial(vi_paper_figures.paths, self.paths)),
            ("One gene's posterior under the Switch model; contours hold 50% and 90%", joints),
            ("Means of beta under the Switch model", partial(scatter, {"switch: beta": beta["switch"]}, "mean")),
            ("Means of gamma", partial(scatter, {"switch: gamma": found.parameters("switch", "gamma")}, "mean")),
            ("Variances of beta", partial(scatter, {f"{name}: beta": each for name, each in beta.items()}, "variance")),
            ("Linear genes under the Linear model, with 89% bands", partial(curves, "linear")),
            ("Switch genes under the Switch model, with 89% bands", partial(curves, "switch")),
            ("beta under the Linear model", partial(vi_paper_figures.marginals, pairs["linear"], "beta", linear_genes)),
        ]
        return [Picture(f"fig{at}", f"Fig {at}. {caption}.", draw) for at, (caption, draw) in enumerate(figures, 1)]

    def _traps(self) -> "Figure":
        shown = []
        for way in (ways.FEASIBLE, ways.PAPER_NUTS):
            rows = self.findings.estimates.query("way == @way")
            worst = rows.loc[(rows["gamma"] - rows["true_gamma"]).abs().idxmax()]
            fits = self.findings.papers[worst["dataset"]].switches
            shown.append((worst["gene"], [fits[way], _renamed(fits[ways.REFERENCE], "our nuts")]))
        return dose_figures.curves(shown, _PROB)


def _renamed(fit: Fit, engine: str) -> Fit:
    return replace(fit, run=replace(fit.run, engine=engine))


def reproduce(
    *, datasets: int | None = None, quick: bool = False, seed: int = 0, jobs: int | None = None, progress: bool = True
) -> ViReproduction:
    """Run the paper's study on ``datasets`` fresh data sets: 10, or 1 if ``quick``."""
    count = (1 if quick else _DATASETS) if datasets is None else datasets
    if count < 1:
        raise InputError(f"--datasets must be at least 1, not {count}.")
    papers, defaults = [], []
    with progress_bar("vi-vs-mcmc", show=progress) as advance:
        for done, rng in enumerate(Settings(seed=seed, jobs=jobs).generators(count)):
            advance(done, count, f"data set {done + 1} of {count}")
            own = int(rng.integers(np.iinfo(np.int32).max))
            papers.append(PaperRuns.of(own, jobs))
            defaults.append(DefaultRuns.of(own, jobs))
    return ViReproduction(Findings(papers, defaults), papers[0].paths())
