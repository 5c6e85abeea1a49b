"""Choosing the measured RNA among the assays of a Seurat object, or the experiments of a SingleCellExperiment."""

import re
from collections.abc import Collection, Mapping

from pyvalid.data.rules.names import RNA
from pyvalid.support.errors import InputError, some

SPIKE_INS = re.compile("(?i)spike|ercc|sirv")
NOT_RNA = re.compile("(?i)adt|hto|cmo|gdo|hash|antibod|^ab$|prot|cite|crispr|guide|atac|peak|activity|predict|chromvar")
# The counts of an SCT assay are whole numbers, but corrected for depth.
DERIVED = re.compile("(?i)SCT|integrated|sketch")
# What Seurat calls the measured counts: by default, after conversion from an experiment, and on a slide.
_USUAL = [re.compile("RNA"), RNA, re.compile("originalexp"), re.compile("Spatial")]


def split_choice(layer: str | None, parts: Collection[str]) -> tuple[str | None, str | None]:
    """The part of a container that ``layer`` names as PART or PART/REST, if it does, and what is left of ``layer``."""
    if layer in parts:
        return layer, None
    first, _, rest = (layer or "").partition("/")
    return (first, rest or None) if layer and first in parts else (None, layer)


def measured(names: Collection[str], what: str, origins: Mapping[str, Collection[str | None]] | None = None) -> str:
    """The one of these assays that holds raw counts of RNA.

    ``origins`` has each assay that is known to be corrected, with the one that it says it was made from.
    """
    origins = origins or {}
    derived_from = {name for each in origins.values() for name in each if name}
    raw = [name for name in names if not DERIVED.match(name) and name not in origins]
    unusual = [name for name in raw if len(names) == 1 or not (NOT_RNA.search(name) or SPIKE_INS.search(name))]
    candidates = [[*filter(pattern.fullmatch, raw)] for pattern in _USUAL]
    found = next(filter(None, candidates), [name for name in unusual if name in derived_from or not derived_from])
    if len(found) > 1:
        raise InputError(f"Cannot tell which assay of {what} is the RNA. Choose one of {some(found)} with `layer`.")
    if not found:
        raise InputError(
            f"There are no raw RNA counts in {what}, whose assays are {some(names)}. Those of SCT and integrated "
            "assays are corrected. Save it with its RNA assay, or name the one that holds raw counts with `layer`."
        )
    return found[0]
