"""CPU time of the whole process of compare, with its report, beside PyDESeq2's on the means alone."""

import pandas as pd

from ..bench import Bench, Figures
from ..peers import has_peer, run_peer
from ..studies import DESIGNS, path_of
from ..timing import on_one_core

BY_GUIDE = {"papalexi_crispr, by guide": {"condition": "target", "subject": "guide"}}


def measure(bench: Bench) -> Figures:
    rows, runs = {}, bench.size(3, 1)
    for study, design in bench.cases({**DESIGNS, **BY_GUIDE}).items():
        path = path_of(bench, study.partition(",")[0])
        options = [f"--{name}={column}" for name, column in design.items()]
        command = ["-m", "pyvalid", "compare", path, *options, "--quiet", "--force", "--out", bench.folder / study]
        ours = on_one_core(command, runs=runs)
        rows[study] = {"compare": ours.cpu_seconds, "peak GB": ours.gigabytes}
        if has_peer(bench, "pydeseq2"):
            theirs = run_peer(bench, "pydeseq2", path, runs, **design)[1].cpu_seconds
            rows[study] |= {"PyDESeq2": theirs, "ratio": ours.cpu_seconds / theirs}
    yield pd.DataFrame.from_dict(rows, orient="index").rename_axis(f"CPU s, median of {runs}")
