"""The sentences that the methods paragraphs of the gene lists share."""

from pyvalid.analysis.calls.changes import QUANTITIES, Thresholds
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.study.fit import StudyFit


def of_study(study: StudyFit) -> str:
    """The model, and what was done to this study's counts."""
    settings, groups = study.settings, study.groups.values()
    sizes = (
        "were given"
        if settings.get("size_factors")
        else "were estimated from the genes, by a median of ratios between samples (Anders and Huber 2010)"
    )
    is_replicated = any(len(set(group.design.subjects)) > 1 for group in groups)
    replicates = " with the subjects as replicates" if is_replicated else ", here with no replicate subjects"
    sentences = [
        "Counts were modelled as negative binomial, with a mean and an over-dispersion for each gene in each sample, "
        "in an extension of BASiCS (Vallejos et al. 2015) to several subjects.",
        f"The logs of both followed linear mixed models{replicates}, and the over-dispersion also followed a trend in "
        "the mean (Eling et al. 2018).",
        "Priors were learned from all the genes, and posteriors were found by quadrature and expectation propagation "
        "(Minka 2001).",
        f"Each {settings['by']} was fitted separately." if settings.get("by") else "",
        f"The model was adjusted for {settings['adjust']}." if settings.get("adjust") else "",
        f"Size factors {sizes}.",
        "Isolated high counts were censored in the likelihood of the over-dispersion."
        * any(len(group.set_aside) for group in groups),
        "Cells were screened for doublets and other cell types, and samples for ambient RNA."
        * any(group.handling is not None and not settings.get("keep_artefacts") for group in groups),
    ]
    return " ".join(filter(None, sentences))


def of_rule(rule: Rule) -> str:
    return (
        f"Each list of calls was the longest with an expected false discovery rate of at most {rule.efdr * 100:g}% "
        f"(Newton et al. 2004), among genes with a probability above {rule.min_prob:.2g}."
    )


def of_changes(thresholds: Thresholds, change_prior: str) -> str:
    folds = ", ".join(f"{fold:g}-fold in {QUANTITIES[test].title}" for test, fold in thresholds.folds.items())
    prior = (
        "a prior on changes that was learned from all the genes (Stephens 2017)"
        if change_prior == "learned"
        else "a wide prior"
    )
    return (
        f"Genes were tested by the posterior probability of a change beyond a threshold (Vallejos et al. 2016), under "
        f"{prior}. The thresholds were {folds}. {of_rule(thresholds.rule)}"
    )
