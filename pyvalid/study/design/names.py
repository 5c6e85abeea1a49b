"""What a column's name says about it."""

import re


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


QUANTITIES = _set(
    "age bmi weight height dose dosage concentration pmi rin ph score size depth count counts n ncount nfeature total "
    "percent pct fraction share ratio rate duration since interval years months weeks days hours minutes order pc"
)
DONORS = _set(
    "donor patient subject individual indiv ind participant person volunteer proband pid mouse animal rat pig monkey "
    "macaque embryo fetus foetus subj pt mrn marmoset rabbit dog cow sheep fish"
)
OCCASIONS = _set(
    "sample samples specimen biopsy visit time timepoint tp day week region tissue site location organ section "
    "condition treatment stim stimulation hour hours days weeks month months dpi hpi"
)
"""Samples that differ in these differ in biology."""
PREPARATIONS = _set("batch lane library lib plate run pool chip flowcell channel well replicate rep experiment seqrun")
"""Samples that differ in these were handled apart."""
CLUSTERS = _set("cluster clusters subcluster leiden louvain snn res")
CELL_TYPES = _set("type types celltype subtype annotation annot lineage class subclass predicted")
CELL_STATES = CLUSTERS | CELL_TYPES | _set(
    "state phase clone clonotype cdr3 tcr bcr guide grna sgrna doublet doublets multiplets"
)  # fmt: skip
IDENTIFIERS = DONORS | PREPARATIONS | CLUSTERS | _set(
    "id code date site center centre hospital cohort study group arm cage litter family operator sample"
)  # fmt: skip
GROUPINGS = (PREPARATIONS - {"replicate", "rep"}) | OCCASIONS - {"sample", "samples"} | _set(
    "date center centre hospital cohort study group arm cage litter family operator stage grade severity subtype"
)  # fmt: skip
"""These group individuals, and do not name them."""
_FILLERS = _set("id ids no nr num number name code label identifier cov of the source original orig unique")


def words(name: str) -> frozenset[str]:
    """'donor_id', 'Donor.ID' and 'donorID2' all have the words 'donor' and 'id'."""
    found = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    return frozenset(found | {word[:-2] for word in found if word[:-2] in DONORS | OCCASIONS and word.endswith("id")})


def of_donors(name: str) -> bool:
    """True of 'patient' and 'Mouse.ID', and not of 'patient_age' or 'mouse_strain'."""
    others = {word for word in words(name) - DONORS - _FILLERS if word.removesuffix("id") not in DONORS}
    return bool(words(name) & DONORS) and not others


def of_cell_states(name: str) -> bool:
    """True of 'cell_type' and 'leiden', and not of 'tissue_type' or 'treatment_phase'."""
    said = words(name)
    return bool(said & (CELL_STATES - {"type", "phase", "state"} if said & OCCASIONS else CELL_STATES))
