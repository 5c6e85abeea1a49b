"""What validate says of each study, and its CPU time beside compare's, as whole processes with nothing compiled yet."""

import json

import pandas as pd

from ..bench import Bench, Figures
from ..planting import variability
from ..studies import DESIGNS, cells_of, path_of
from ..timing import timed

PLANTED = {"kang_cd4": {"condition": "condition", "subject": "donor"}}
# R runs in a process of its own, which this clock leaves out.
WITHOUT_R = "import time; from pyvalid.cli import main; main(standalone_mode=False); print(time.process_time())"


def measure(bench: Bench) -> Figures:
    rows = {}
    for study, design in bench.cases({**DESIGNS, **PLANTED}).items():
        path = path_of(bench, study)
        if study in PLANTED:
            variability(bench, cells_of(bench, study), bench.seeds[0]).write_h5ad(path := bench.folder / "planted.h5ad")
        columns = [f"--{name}={column}" for name, column in design.items()]
        options = [path, *columns, "--jobs=1", "--quiet", "--force", "--out"]
        seconds = {
            command: timed(["-c", WITHOUT_R, command, *options, bench.folder / command]).output
            for command in ("compare", "validate")
        }
        summary = json.loads((bench.folder / "validate" / "summary.json").read_text())
        genes = pd.read_csv(bench.folder / "validate" / "nuts-details.csv").query("usable")
        yield " ".join([f"{study}: {summary['verdict']}.", *(each["text"] for each in summary["questions"].values())])
        rows[study] = {
            **{key: answer["verdict"] for key, answer in summary["questions"].items()},
            "NUTS rows": len(genes),
            "off": genes["off"].notna().sum(),
            "largest prob gap": (genes["prob"] - genes["nuts_prob"]).abs().max(),
            "typical shift": genes["shift"].abs().median(),
            "typical width": genes["width"].median(),
            **{f"{command} CPU s": float(text.split()[-1]) for command, text in seconds.items()},
        }
    yield pd.DataFrame(rows).rename_axis("without R's time")
