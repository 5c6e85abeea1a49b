"""Calls where only means were changed in real cells, beside PyDESeq2 and edgeR."""

from .. import planting
from ..bench import Bench, Figures
from ..peers import mean_calls
from ..scoring import compared, score, totals
from ..studies import planted_in


def measure(bench: Bench) -> Figures:
    rows = []
    for cells in planted_in(bench):
        for seed in bench.seeds:
            result = compared(study := planting.means(cells, seed))
            truth = study.var["truth"]
            calls = {"compare": result["mean"]["call"], **mean_calls(bench, study)}
            scores = {method: score(each, truth) for method, each in calls.items()}
            for test in ("dispersion", "residual"):  # every such call is false
                scores[f"compare, {test}"] = score(result[test]["call"], truth.map(lambda _: "none"))
            rows += [{"study": cells.study, "method": method} | each for method, each in scores.items()]
    yield totals(rows, "study", "method")
    yield totals(rows, "method")
