import formulaic
import numpy as np
import pandas as pd
import pytest

from pyvalid.study.design.samples import Study, formula_columns
from pyvalid.support.errors import InputError

RNG = np.random.default_rng(0)
DONORS = pd.DataFrame(
    {
        "donor": [f"d{number:02}" for number in range(24)],
        "arm": ["x", "y"] * 12,
        "age": RNG.uniform(20, 80, 24).round(1),
        "sex": RNG.choice([*"fm"], 24),
        "site": RNG.choice([*"abc"], 24),
    }
)
TABLE = DONORS.loc[np.repeat(range(24), 4)].reset_index(drop=True).assign(phase=[*"GGSM"] * 24, mt=RNG.random(96))


def arranged(adjust, table=TABLE, cells=None):
    return Study.of(table, subject="donor", condition="arm", adjust=adjust, of_cells=True).arrange(cells)


def projection(columns):
    columns = np.c_[np.ones(len(columns)), columns]
    return columns @ np.linalg.pinv(columns)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("~ factor(site) * sex + log(age)", "C(site) * sex + np.log(age)"),
        ("site:age + as.factor(sex)", "site:age + sex"),
        ("site / sex", "site + site:sex"),
        ("(site + sex + age)^2 - site:age", "site * sex + sex * age"),
        ("age + I(age^2) + sqrt(age)", "poly(age, 2) + np.sqrt(age)"),
        ("poly(age, degree=3)", "age + I(age**2) + I(age**3)"),
        ("bs(age, df=4)", "bs(age, df=4)"),
        ("ns(age, 3)", "cr(age, df=4)"),
        ("I(age > 50) + I(site == 'b') + 0", "C(age > 50) + C(site == 'b')"),
    ],
)
def test_a_formula_spans_what_formulaics_own_evaluation_does(ours, theirs):
    expected = formulaic.model_matrix(theirs, DONORS, context={}).to_numpy(float)
    assert projection(arranged(ours).design.covariates) == pytest.approx(projection(expected), abs=1e-6)


@pytest.mark.parametrize("name", ["percent.mt", "class", "log", "10x_depth", "np.x", "_1_", "âge", "`a b (c)`"])
def test_any_name_can_stand_inside_a_function(name):
    table = TABLE.rename(columns={"age": name.strip("`")})
    found = arranged(f"sex + log({name} + 1)", table).design.covariates
    assert found[f"log({name.strip('`')} + 1)"].to_numpy() == pytest.approx(np.log(DONORS["age"] + 1))


@pytest.mark.parametrize(
    "formula",
    [
        "I(len(open('made', 'w').name))",
        "{open('made', 'w')}",
        "np.save('made', age)",
        "I(age.tofile('made'))",
        "I((age).tofile)",
        "I((log)(age))",
        "I([age for age in sex])",
        "I(lambda: 1)",
        "I(f'{age}')",
        "log(*age)",
        "age + (1 | donor)",
        "sex, age",
    ],
)
def test_python_is_refused_before_any_data_are_read(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="must be a formula"):
        formula_columns(formula)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("formula", "cause"),
    [("log(sex)", "used as a quantity, but holds"), ("I('a' * 9)", "labels stand where"), ("I(2)", "reads no column")],
)
def test_a_term_that_cannot_be_worked_out_is_named(formula, cause):
    with pytest.raises(InputError, match=cause):
        arranged(formula)


def test_properties_of_cells_are_told_from_those_of_samples_in_each_group():
    whole = arranged("sex + phase + log(mt)")
    assert whole.design.covariates.columns.tolist() == ["sex[T.m]"]
    assert whole.cell_covariates.columns.tolist() == ["phase[T.M]", "phase[T.S]", "log(mt)"]
    assert whole.cell_covariates["log(mt)"].to_numpy() == pytest.approx(np.log(TABLE["mt"]))
    one_cell_each = arranged("mt", cells=(TABLE["phase"] == "S").to_numpy())
    assert (one_cell_each.design.covariates.shape, one_cell_each.cell_covariates.shape) == ((24, 1), (24, 0))
