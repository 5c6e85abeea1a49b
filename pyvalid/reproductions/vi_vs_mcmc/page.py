"""The report of ``reproduce vi-vs-mcmc``: the claims, why switches fail, and the paper's figures."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from matplotlib.figure import Figure

from pyvalid.analysis.perturb import figures as dose_figures
from pyvalid.checks.vi import figures as vi_figures
from pyvalid.report.charts import Chart
from pyvalid.report.page import Page, Picture, Section, Table
from pyvalid.reproductions.vi_vs_mcmc import experiments as ways
from pyvalid.reproductions.vi_vs_mcmc import figures
from pyvalid.reproductions.vi_vs_mcmc.result import ViStudy

_PROB = 0.89


def page(study: ViStudy) -> Page:
    accuracy, claims = study.accuracy, study.claims
    answers = Counter(claims["answer"])
    unclear = answers["cannot tell"]
    about = "The paper's claims, in our words, and our results. An answer needs a 95% interval on one side of the line."
    starts = (
        f"VI on each switch gene after the paper's {ways.PAPER_STEPS:,} steps. A start that has not arrived is still "
        f"moving if it has found the switch, or come a third of the way to it, by step {ways.MORE_STEPS:,}."
    )
    causes = (
        "The true switch genes under the Switch model. Coverage is of 89% intervals, and the bias is the median "
        "error of the log2 fold change."
    )
    defaults = [
        Table("confusion", "Genes by their true kind and the model chosen.", study.confusion),
        Table("recovery", "Every way of fitting, under each gene's true model.", study.recovery),
    ]
    pairs = "Significant Pearson correlations, with log freq."
    return Page(
        title="VI against MCMC, reproduced",
        verdict=None,
        headline=f"Of the paper's {len(claims)} claims, {answers['yes']} are reproduced and {answers['no']} are not."
        + f" For {unclear} there are too few genes to tell." * bool(unclear)
        + " Its NUTS loses "
        f"{study.lost(ways.PAPER_NUTS, 'switch_down')} switch_down genes, and our defaults "
        f"{study.lost(ways.ESTIMATED, 'switch_down')}. They choose the true model for "
        f"{accuracy[ways.ESTIMATED]:.0%} of genes, and for {accuracy[ways.GIVEN]:.0%} with --library.",
        advice="For your own data, use `pyvalid perturb` with its defaults, and give --library if you can."
        + " More --datasets would settle more of the claims." * bool(unclear),
        terms={
            "VI": "variational inference, a quick approximation",
            "NUTS": "an exact but slower sampler (MCMC)",
            "beta": "a gene's relative change at full effect",
            "gamma": "the dose at which it switches",
            "lost": f"gamma's median is over {ways.LOST} from the truth",
        },
        facts=[
            "Bitsakis, Goel, Jain and Saelens, Variational Inference compared to Markov Chain Monte Carlo for "
            "modelling gene expression. Its generator is not public, so only its qualitative claims can be tested.",
            f"Data sets of 30 genes and 400 cells: {len(study.papers)}. Figs 2, 3 and 7 to 9 are of the first.",
            "The paper's priors, starts and run lengths are used, but each gene has its own step size in NUTS.",
            "Its NUTS is often trapped, so in Figs 3 to 9 and the table the same posterior is sampled by ours.",
        ],
        sections=[
            Section("Claims", [Table("claims", about, claims)]),
            Section("Where VI starts", [Table("starts", starts, study.starts)]),
            Section("Why switches fail", [*_explanation(study), Table("causes", causes, study.causes)]),
            Section("Our defaults", defaults),
            Section("The paper's figures", _figures(study)),
            Section("Correlations", [Table("correlations", pairs, study.correlations)]),
        ],
        summary={
            "datasets": len(study.papers),
            "true_model_chosen": accuracy,
            "starts": study.starts.to_dict("index"),
            "switches": study.causes.to_dict("index"),
            "claims": claims.to_dict("records"),
        },
    )


def _figures(study: ViStudy) -> list[Picture]:
    first = study.papers[0]
    truth, scatter = first.simulation.truth, figures.against
    pairs = {name: (each.mcmc, each.vi) for name, each in first.comparisons.items()}
    sides = {kind: list(genes[:2]) for kind, genes in truth.groupby("kind").groups.items()}
    beta = {name: study.parameters(name, "beta") for name in ("linear", "switch")}

    def curves(name: str) -> Chart:
        genes = sides[f"{name}_up"] + sides[f"{name}_down"]
        return dose_figures.curves([(gene, pairs[name]) for gene in genes], _PROB)

    def joints() -> Figure:
        gene = sides["switch_up"][0]
        panels = [("freq", "beta", gene), ("freq", "gamma", gene), ("beta", "gamma", gene)]
        return vi_figures.joints(pairs["switch"], panels)

    def traps() -> Chart:
        shown = []
        for way in (ways.FEASIBLE, ways.PAPER_NUTS):
            rows = study.estimates.query("way == @way")
            worst = rows.loc[(rows["gamma"] - rows["true_gamma"]).abs().idxmax()]
            fits = study.papers[worst["dataset"]].switches
            ours = replace(fits[ways.REFERENCE], run=replace(fits[ways.REFERENCE].run, engine="our nuts"))
            shown.append((worst["gene"], [fits[way], ours]))
        return dose_figures.curves(shown, _PROB)

    paths = partial(figures.paths, study.paths, first.starts, ways.PAPER_STEPS)
    linear_genes = list(truth.index[truth["model"] == "linear"])
    drawn: list[tuple[str, Callable[[], Figure | Chart]]] = [
        ("The worst switch of all, for VI from init_to_feasible (left) and for NUTS (right)", traps),
        (f"VI's mean of beta from two starts. The paper stops at step {ways.PAPER_STEPS:,} (the grey line)", paths),
        ("One gene's posterior under the Switch model; contours hold 50% and 90%", joints),
        ("Means of beta under the Switch model", partial(scatter, {"switch: beta": beta["switch"]}, "mean")),
        ("Means of gamma", partial(scatter, {"switch: gamma": study.parameters("switch", "gamma")}, "mean")),
        ("Variances of beta", partial(scatter, {f"{name}: beta": each for name, each in beta.items()}, "variance")),
        ("Linear genes under the Linear model, with 89% bands", partial(curves, "linear")),
        ("Switch genes under the Switch model, with 89% bands", partial(curves, "switch")),
        ("beta under the Linear model", partial(figures.marginals, pairs["linear"], "beta", linear_genes)),
    ]
    return [Picture(f"fig{at}", f"Fig {at}. {caption}.", draw, caption) for at, (caption, draw) in enumerate(drawn, 1)]


def _explanation(study: ViStudy) -> list[str]:
    """What the runs that change one thing at a time show about the switch genes."""
    paper, exact, known = (study.causes.loc[way] for way in (ways.PAPER_NUTS, ways.REFERENCE, ways.BOTH))
    floored = study.recovery.loc[ways.PAPER_NUTS, "lost_on_floor"].sum()
    pushed = [
        study.recovery.loc[(way, f"switch_{side}"), "on_floor"]
        for way in (ways.REFERENCE, ways.BOTH)
        for side in ("down", "up")
    ]
    return [
        f"The floor makes a trap: a switch at dose 0 with beta below -0.9 is a flat line, on which the likelihood "
        f"no longer pulls beta back. The paper's one chain of NUTS lost {study.lost(ways.PAPER_NUTS)} switches "
        f"({paper['down_lost']:.0f} down, {paper['up_lost']:.0f} up), {floored} of them on the floor. Without the "
        f"floor it lost {study.lost(ways.NO_FLOOR)}, and our NUTS lost {study.lost(ways.REFERENCE)} with it.",
        "Observed totals rise with the genes that go up, so every gene seems to fall. Even when sampled well, the "
        f"paper's model put the down genes' log2 fold change off by {exact['down_log2_bias']:+.2f}, and its 89% "
        f"intervals held beta for {exact['down_beta_covered']:.0%} of them. With the true libraries that is "
        f"{known['down_log2_bias']:+.2f} and {known['down_beta_covered']:.0%}.",
        "One fault is the down genes' alone: the totals can push their apparent fold change below 0.1, which the "
        f"floor does not let the curve reach. Sampled well, {pushed[0]} down genes and {pushed[1]} up genes have "
        f"beta below -0.9; with the true libraries, {pushed[2]} and {pushed[3]}.",
    ]


def methods(result: ViStudy) -> str:
    return (
        "The experiments of Bitsakis et al. were repeated on simulated responses to a dose, with variational inference "
        "compared against the No-U-Turn sampler (Hoffman and Gelman 2014)."
    )
