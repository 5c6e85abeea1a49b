import json

import pandas as pd

from pyvalid.report.page import Page, Section, Table
from pyvalid.report.result import Result
from pyvalid.support.options import public


class Tables(Result):
    def __init__(self, names):
        self.names = names

    def page(self):
        parts = [Table(name, "", pd.DataFrame({"x": [1]})) for name in self.names]
        return Page(title="", verdict=None, headline="", advice="", sections=[Section("", parts)])

    def write(self, folder):
        super().write(folder)
        for name in self.names:
            (folder / f"{name}.png").write_bytes(b"picture")
            (folder / f"{name}.nc").write_bytes(b"fit")


@public()
def tabled(source, names):
    return Tables(names)


def test_force_clears_the_earlier_tables_and_pictures_but_no_fit_input_or_work_of_the_user(tmp_path):
    Tables(["both", "old", "edited", "input"]).save(tmp_path)
    (tmp_path / "edited.csv").write_text("x,remark\n1,mine\n")
    (tmp_path / "mine.csv").write_text("x\n1\n")
    tabled(tmp_path / "input.csv", ["both"]).save(tmp_path, force=True)
    assert {path.stem for path in tmp_path.glob("*.csv")} == {"both", "edited", "input", "mine"}
    assert {path.stem for path in tmp_path.glob("*.png")} == {"both"}
    assert len([*tmp_path.glob("*.nc")]) == 4
    listed = json.loads((tmp_path / "summary.json").read_text())["files"]
    assert [*listed] == ["both.csv", "both.nc", "both.png", "report.html"]
