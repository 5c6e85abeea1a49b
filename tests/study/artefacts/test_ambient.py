import numpy as np
import pandas as pd
import pytest

import pyvalid
from pyvalid.study.artefacts.ambient import ambient_of
from pyvalid.study.artefacts.supplied import read_profiles
from tests.tissues import GENES, OF_B, tissue, with_ambient

PATIENT = np.arange(8) >= 4


def sums(data):
    """(gene, donor) totals of type "a" and of the tissue."""
    table = data.to_df()
    return (
        each.groupby(data.obs["donor"]).sum().to_numpy(float).T for each in (table[data.obs["cell_type"] == "a"], table)
    )


def test_each_samples_share_is_recovered_and_the_offsets_even_it_out():
    totals, whole = sums(with_ambient(tissue(), (0.02, 0.15)))
    share, offsets = ambient_of(totals, whole)
    # The cells make a little of the markers themselves, which adds about 1.5% in every sample.
    np.testing.assert_allclose(share, np.where(PATIENT, 0.15, 0.02) + 0.015, atol=0.02)
    log_mu = np.log((totals[OF_B] + 0.5) / totals.sum(axis=0))
    before, after = (x[:, PATIENT].mean() - x[:, ~PATIENT].mean() for x in (log_mu, log_mu - offsets[0, OF_B]))
    assert before > 1
    assert abs(after) < 0.15
    assert (offsets[1, OF_B][:, PATIENT].mean(axis=1) < -0.5).all()


def test_samples_that_are_alike_get_offsets_that_cancel_between_conditions():
    offsets = ambient_of(*sums(with_ambient(tissue(), (0.05, 0.05)))).offsets
    assert abs(offsets[0, OF_B][:, PATIENT].mean()) < 0.05  # Where the shares are 2% and 15%, it is over 0.5.


def test_a_tissue_of_the_same_cells_shows_no_share():
    totals, _ = sums(tissue())
    assert ambient_of(totals, totals * 3) is None


@pytest.fixture(scope="module")
def stream():
    return pyvalid.open_counts(tissue(cells=(5, 2, 2)))


def test_a_profile_is_one_column_or_one_for_each_sample(stream, tmp_path):
    amounts = pd.Series(np.arange(GENES) / 1000, stream.genes, name="share")
    amounts[::-1].to_csv(tmp_path / "soup.csv", index_label="gene")
    for source in (amounts, tmp_path / "soup.csv"):
        profiles, which = read_profiles(source, stream)
        np.testing.assert_allclose(profiles[:, 0], amounts)
        assert not which.any()
    profiles, which = read_profiles(pd.DataFrame({f"d{7 - at}": amounts * (8 - at) for at in range(8)}), stream)
    np.testing.assert_allclose(profiles[1, which] * 1000, stream.cell_table["donor"].str[1].astype(int) + 1)


def test_a_raw_matrix_gives_the_sum_of_its_empty_droplets(stream):
    counts = np.random.default_rng(0).poisson(np.repeat([0.1, 3], [200, 20]), (GENES, 220))
    raw = pd.DataFrame(counts, stream.genes, [f"barcode{at}" for at in range(220)])
    np.testing.assert_array_equal(read_profiles(raw, stream)[0][:, 0], counts[:, :200].sum(axis=1))
    with pytest.raises(pyvalid.InputError, match="0 are empty droplets"):
        read_profiles(raw.iloc[:, 200:], stream)


def test_numbered_droplets_are_not_taken_for_numbered_donors():
    data = tissue(cells=(2, 0, 0))
    data.obs["donor"] = data.obs["donor"].str[1:]
    stream, counts = pyvalid.open_counts(data), np.random.default_rng(0).poisson(0.1, (GENES, 1500))
    raw = pd.DataFrame(counts, stream.genes, [str(at) for at in range(1500)])
    np.testing.assert_array_equal(read_profiles(raw, stream)[0], counts.sum(axis=1, keepdims=True))


def test_a_profile_of_other_genes_or_of_logs_is_refused(stream):
    with pytest.raises(pyvalid.InputError, match="too few of the study's genes"):
        read_profiles(pd.Series(1.0, "ENSG" + stream.genes), stream)
    with pytest.raises(pyvalid.InputError, match="negative"):
        read_profiles(pd.Series(-1.0, stream.genes), stream)
