"""What the first screen of an analysis says about the fits that it rests on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyvalid.report.page import Answer

if TYPE_CHECKING:
    from pyvalid.posterior.fit import Fit

MODEL_UNCHECKED = Answer("Does the model describe the counts?", None, "`pyvalid ppc FIT` tells you.")
NO_COUNTS = (
    "The calls are by BASiCS's rule, because the chain lacks the counts that it was fitted to. That rule counts "
    "differences between subjects and stray counts as variability, so more calls are false than the EFDR says."
)
GENE_TERMS = {
    "mu": "a gene's mean expression",
    "over-dispersion (delta)": "a gene's variability between cells beyond counting noise",
    "epsilon": "a gene's over-dispersion against that of genes with the same mean",
    "expected false discovery rate (EFDR)": "the share of a list that the model expects to be wrong",
}


def convergence_warnings(*fits: "Fit", labels: Sequence[str] = ()) -> list[str]:
    """What to say of each fit whose chains fell short. Several fits need ``labels``."""
    text = "has not converged, so these results are provisional: fit again with more --draws."
    names = [f"The fit of {label}" for label in labels] or ["The fit"]
    return [f"{name} {text}" for name, fit in zip(names, fits, strict=True) if not fit.converged]


def convergence_answer(*fits: "Fit") -> Answer:
    """An engine's note, such as that its draws are approximate, withholds a yes."""
    question = "Has the fit converged?" if len(fits) == 1 else "Have both fits converged?"
    if not all(fit.converged for fit in fits):
        return Answer(question, "fail", "Some parameters have too few effective draws, or chains that disagree.")
    if notes := dict.fromkeys(note for fit in fits for note in fit.run.notes):
        return Answer(question, "inconclusive", " ".join(["The diagnostics pass, with a caveat.", *notes]))
    return Answer(question, "pass", "The chains agree on every parameter.")
