"""``validate`` on a study: compare its conditions, and put each question to those very lists."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pyvalid.analysis.compare.run import compare
from pyvalid.checks.lists import basics, misfit, nuts, planted, priors
from pyvalid.checks.lists.finding import Finding
from pyvalid.checks.lists.gene_list import GeneList, groups_by_calls
from pyvalid.checks.lists.result import ListValidation
from pyvalid.engines import SEED
from pyvalid.support.errors import EngineError, InputError
from pyvalid.support.progress import progress_bar, say
from pyvalid.support.provenance import apart


def validate_lists(source: Any, options: Mapping[str, Any]) -> ListValidation:
    """``options`` are those of ``compare``."""
    comparison, show = compare(source, **options), options.get("progress", True)
    study, lists = comparison.study, [*GeneList.all_of(comparison)]
    chief, findings = next(iter(groups_by_calls(lists))), dict[str, Finding | str]()
    # Each question has a stream of its own, so that its answer does not depend on which others could be asked.
    rngs = np.random.default_rng(options.get("seed", SEED)).spawn(5)
    with apart():
        say("Sampling some genes with NUTS.", show=show)
        with progress_bar("NUTS", show=show) as advance:
            findings["nuts"] = nuts.ask(study, lists, rngs[0], advance)
        findings["basics"] = _or_why(basics.ask, study, study.groups[chief], rngs[1], show)
        findings["misfit"], samples = misfit.ask(lists, study.genes, rngs[2])
        findings["priors"] = _or_why(priors.ask, lists, rngs[3])
        with progress_bar("planting", show=show) as advance:
            findings["planted"] = _or_why(planted.ask, comparison.groups[chief], rngs[4], advance)
    return ListValidation(comparison, findings, samples, chief)


def _or_why(ask: Callable[..., Finding], *arguments: Any) -> Finding | str:
    """If one question cannot be asked, the others are still worth their report."""
    try:
        return ask(*arguments)
    except (InputError, EngineError) as error:
        return str(error)
