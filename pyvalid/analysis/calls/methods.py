"""The sentences that the methods paragraphs of the gene lists share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyvalid.analysis.calls.changes import QUANTITIES, Thresholds
from pyvalid.analysis.calls.efdr import Rule
from pyvalid.study.fit import StudyFit
from pyvalid.support.wording import amount


def of_study(study: StudyFit) -> str:
    """The model, and what was done to this study's counts."""
    settings, groups = study.settings, study.groups.values()
    is_replicated = any(len(set(group.design.subjects)) > 1 for group in groups)
    replicates = " with the subjects as replicates" if is_replicated else ", here with no replicate subjects"
    sentences = [
        "Counts were modelled as negative binomial, with a mean and an over-dispersion for each gene in each sample, "
        "in an extension of BASiCS (Vallejos et al. 2015) to several subjects.",
        f"The logs of both followed linear mixed models{replicates}, and the over-dispersion also followed a trend in "
        "the mean (Eling et al. 2018).",
        "Priors were learned from all the genes, and posteriors were found by quadrature and expectation propagation "
        "(Minka 2001).",
        _design(study),
        f"Each {settings['by']} was fitted separately." if settings.get("by") else "",
        f"The model was adjusted for {settings['adjust']}." if settings.get("adjust") else "",
        _size_factors(settings),
        "Isolated high counts were censored in the likelihood of the over-dispersion."
        * any(len(group.set_aside) for group in groups),
        _artefacts(study),
    ]
    return " ".join(filter(None, sentences))


def _design(study: StudyFit) -> str:
    settings, designs = study.settings, [group.design for group in study.groups.values()]
    if settings.get("condition") is None:
        return ""
    subjects = len({subject for design in designs for subject in design.subjects})
    is_paired = any(
        len({*zip(each.subjects, each.conditions, strict=True)}) > len({*each.subjects}) for each in designs
    )
    pairing = ", and a subject in several conditions was compared with itself" * is_paired
    interaction = f" and its interaction with {settings['interaction']}" if settings.get("interaction") else ""
    return f"The design had {amount(subjects, 'subject')} and the term {settings['condition']}{interaction}{pairing}."


def _size_factors(settings: Mapping[str, Any]) -> str:
    scaled = "samples were scaled by a median of ratios (Anders and Huber 2010) over the genes that changed alike"
    if not settings.get("size_factors"):
        return f"Each cell's size factor was a sum of its counts in which variable genes weighed less, and {scaled}."
    return "Size factors were given" + f", and {scaled}" * (settings.get("offset") == "ratios") + "."


def _artefacts(study: StudyFit) -> str:
    """Only what was really done: ambient RNA cannot be measured in every file."""
    found = [group.handling for group in study.groups.values() if group.handling and group.handling.allowed_for]
    if not found:
        return ""
    left_out = len({cell for each in found for cell in each.foreign.loc[each.foreign["left_out"], "cell"]})
    ambient = " Each sample's share of ambient RNA was estimated and entered the model as an offset."
    return f"A screen for doublets and cells of other types left out {amount(left_out, 'cell')}." + ambient * any(
        np.isfinite(each.ambient).any() for each in found
    )


def of_rule(rule: Rule, items: str = "genes") -> str:
    return (
        f"Each list of calls was the longest with an expected false discovery rate of at most {rule.efdr * 100:g}% "
        f"(Newton et al. 2004), among {items} with a probability above {rule.min_prob:.2g}."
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
