"""Residual calls and CPU time beside memento by donor, with changes planted in Kang's cells."""

import pandas as pd

from .. import planting
from ..bench import Bench, Figures
from ..peers import has_peer, run_peer
from ..scoring import compared, score, totals
from ..studies import KANG, cells_of
from ..timing import on_one_core

# memento takes about a minute a study with 1,000 bootstraps, and ten times that with its default of 10,000. So its
# calls are of the first two seeds, and its time at the default is scaled up from a tenth of the genes.
SEEDS, BOOTSTRAPS, EVERY = 2, 1000, 10


def measure(bench: Bench) -> Figures:
    if not has_peer(bench, "memento"):
        yield "This needs --peers, with memento-de."
        return
    rows, every = [], bench.size(1, 100)
    for name in bench.cases(KANG):
        for seed in bench.seeds[:SEEDS]:
            study = planting.variability(bench, cells_of(bench, name), seed)
            theirs = pd.Series(run_peer(bench, "memento", study, bootstraps=BOOTSTRAPS, every=every)[0]["calls"])
            for method, calls in {"compare": compared(study)["residual"]["call"], "memento": theirs}.items():
                rows.append({"method": method} | score(calls.astype(str), study.var["truth"]))
    yield totals(rows, "method")

    planting.variability(bench, cells_of(bench, "kang_cd4"), bench.seeds[0]).write_h5ad(path := bench.folder / "t.h5ad")
    design = ["--condition=condition", "--subject=donor", "--quiet", "--force", "--out", bench.folder / "report"]
    ours = on_one_core(["-m", "pyvalid", "compare", path, *design], runs=bench.size(3, 1)).cpu_seconds
    seconds = run_peer(bench, "memento", path, bootstraps=10_000, every=EVERY * every)[0]["seconds"]
    yield f"CD4 T cells: compare takes {ours:.1f} CPU s, and memento {seconds:,.0f}, {seconds / ours:,.0f} times that."
