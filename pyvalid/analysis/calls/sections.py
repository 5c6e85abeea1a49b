"""What the reports of changes between groups share."""

from collections.abc import Mapping, Sequence
from functools import partial

from pyvalid.analysis.calls.changes import Outcome
from pyvalid.analysis.calls.figures import changes
from pyvalid.report.page import Picture

EXPLANATIONS = {
    "mean": "Has the gene's expression changed, beyond the offset that all genes share?",
    "dispersion": "Has its variation from cell to cell changed? This includes any change that all genes share. "
    "Over-dispersion follows the mean, so only genes with no call for the mean are tested.",
    "residual": "Has its variation changed, beyond what its change in mean brings and beyond what all genes share?",
}
SHARED_NOISE = (
    "Noise changes for all genes at once. That shared change is in dispersion.csv but not in residual.csv, which has "
    "only the genes that change more or less than the rest, and may be empty. Before you call it biology, check that "
    "the conditions were handled and sequenced alike. Take changes in expression from mean.csv."
)


def change_picture(
    name: str, outcomes: Mapping[str, Outcome], test: str, labels: Sequence[str], scope: Mapping[str, str] | None = None
) -> Picture:
    """``labels`` name the groups of the columns first and second; ``scope`` is the Picture's."""
    outcome, (first, second) = outcomes[test], labels
    quantity, level = outcome.quantity, outcomes["mean"].table[["first", "second"]].mean(axis=1)
    label = f"log2 {quantity.block}, {first} / {second}" if quantity.is_ratio else f"epsilon, {first} less {second}"
    group = f"{scope['group']}: " if scope and "group" in scope else ""
    title = f"{group}{quantity.title if group else quantity.title.capitalize()}, {first} against {second}"
    caption = f"{title}, as MA and volcano plots. Dashes mark a {outcome.fold:g}-fold change."
    return Picture(name, caption, partial(changes, outcome, level, label, labels, title), scope=scope or {})
