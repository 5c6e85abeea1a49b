import numpy as np
import pytest

import pyvalid
from tests.tissues import OF_B, tissue, with_ambient, with_counts
from tests.together import DESIGN, Cells, names


@pytest.fixture(scope="module")
def study():
    """In B, 30 genes are 1.3 times as high and 30 more are noisier. Another 30 move together from donor to donor."""
    cells = Cells(genes=300)
    cells.log_rate[np.ix_(cells.in_b, range(30))] += np.log(1.3)
    cells.delta[np.ix_(cells.in_b, range(30, 60))] *= 1.4
    cells.log_rate[:, 60:90] += np.array([-0.5, 0.3, -0.3, 0, 0.5, -0.2, 0.4, 0.3])[cells.sample, None]
    return pyvalid.fit_study(cells.draw(), **DESIGN)


def test_small_changes_add_up_but_genes_that_move_together_count_once(study, tmp_path):
    sets = {name: names(range(30 * at, 30 * at + 30)) for at, name in enumerate(["up", "noisy", "together", "idle"])}
    lines = [f"{name}\t\t" + "\t".join(genes).upper() for name, genes in (sets | {"small": ["g1", "absent"]}).items()]
    (tmp_path / "sets.gmt").write_text("\r\n".join(lines) + "\r\n\r\n")
    result = pyvalid.compare(study, gene_sets=tmp_path / "sets.gmt", relabellings=0)
    table = result.sets.set_index("test", append=True)
    called = table[table["call"] == "higher in B"]
    assert set(called.index) == {("up", "mean"), ("noisy", "dispersion"), ("noisy", "residual")}
    assert len(result.called("mean").filter(sets["up"], axis=0)) <= 3
    assert table.loc[("up", "mean"), "log2_fold_change"] == pytest.approx(np.log2(1.3), abs=0.12)
    # Taken as independent genes, this set would have a change of many standard errors.
    assert table.loc[("together", "mean"), "log2_fold_change"] > 0.3
    assert set(table.loc["small", "call"]) == {"not tested"}
    assert "Called 2 of 4 sets" in result.page().headline


def test_a_broad_rise_does_not_make_unchanged_sets_fall():
    cells = Cells(1, genes=300)
    cells.log_rate[np.ix_(cells.in_b, range(90))] += np.log(2)
    sets = {str(at): names(range(at, at + 70)) for at in (0, 90, 160, 230)}
    table = pyvalid.compare(cells.draw(), gene_sets=sets, relabellings=0, **DESIGN).sets.query("test == 'mean'")
    assert table["call"].tolist() == ["higher in B", *["no call"] * 3]
    assert table["log2_fold_change"].to_numpy() == pytest.approx([1, 0, 0, 0], abs=0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,g1,g2", "no tab"),
        ("a\t\tg1\na\t\tg2", "two sets called 'a'"),
        ("a\t\t7157\t348", "Its genes are '7157'"),
        (None, "cannot be read"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(study, tmp_path, text, message):
    if text is not None:
        (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(pyvalid.InputError, match=message):
        pyvalid.compare(study, gene_sets=tmp_path / "sets.gmt")


def test_genes_that_unequal_ambient_rna_affects_are_left_out():
    sets = {"markers of b": names(OF_B), "plain": names(range(100, 120))}
    options = {"where": {"cell_type": "a"}, "gene_sets": sets, "relabellings": 0} | DESIGN
    assert (pyvalid.compare(tissue(), **options).sets["call"] == "no call").all()
    data = with_ambient(tissue())
    data = with_counts(data, data.X.toarray() * (np.arange(data.n_vars) > 0))  # The first gene is not fitted.
    table = pyvalid.compare(data, **options).sets
    assert set(table.loc["markers of b", "call"]) == {"not tested"} and set(table.loc["plain", "call"]) == {"no call"}
