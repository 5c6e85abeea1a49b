"""Real changes whose answer is known: CFTR in knock-out pigs, and interferon's genes in monocytes."""

from ..bench import Bench, Figures
from ..scoring import compared
from ..studies import path_of

KNOWN = {
    "cftr": ("pig_airway", "Secretory cell", ["CFTR"]),
    "interferon": ("kang_ifnb_2donors", "CD14+ Monocytes", ["CCL8", "IFIT1", "CXCL11"]),
}


def measure(bench: Bench) -> Figures:
    for study, kind, genes in bench.cases(KNOWN).values():
        result = compared(path_of(bench, study), where={"cell_type": kind})
        yield f"{study}, {kind}: {len(result.called('mean')):,} calls of the mean in all"
        yield result["mean"].loc[genes, ["log2_fold_change", "low", "high", "prob", "call"]]
