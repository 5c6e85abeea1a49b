import pandas as pd
import pytest

from pyvalid import InputError, read_counts
from pyvalid.data.molecules import read_molecules

VENDOR = (
    "Re-sort ID\tERCC ID\tconcentration in Mix 1 (attomoles/ul)\tconcentration in Mix 2 (attomoles/ul)\t"
    "log2(Mix 1/Mix 2)\n1\tERCC-00003\t10\t20\t-1\n2\tERCC-00002\t1000\t250\t2\n"
)


@pytest.mark.parametrize(
    "text",
    [
        "name,amount\nERCC-00002,100\nERCC-00003,12.5\n",
        "ERCC-00002,100\nERCC-00003,12.5\n",
        "name;amount\nERCC.00002;100\nERCC.00003;12,5\n",
        '"x"\n"ERCC-00002" 100\n"ERCC-00003" 12.5\n',
        ",name,amount\n1,ERCC-00002,100\n2,ERCC-00003,12.5\n",
        "group,id,concentration,molecules\nA,ERCC-00002,8,100\nB,ERCC-00003,1,12.5\n",
    ],
)
def test_forms_of_the_spike_in_table(text, saved, molecules):
    assert read_molecules(saved(text)).to_dict() == molecules


def test_pandas_objects_as_the_spike_in_table(molecules):
    series = pd.Series(molecules)
    for table in series, series.to_frame("amount"), series.reset_index():
        assert read_molecules(table).to_dict() == molecules


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VENDOR, "concentrations, not molecules"),
        ("name,a,b\nERCC-00002,1,2\n", "Cannot tell the names and the molecules"),
        ("name,amount\nERCC-00002,0\n", "'ERCC-00002' .* not above 0"),
        ("name,amount\nERCC-00002,1\nERCC-00002,2\n", "Duplicate spike-in names"),
        ("name;amount\nERCC-00002;3,613\n", "either thousands or decimals"),
        ('name,amount\nERCC-00002,"3,613.2"\n', "'3,613.2', which is not a plain number"),
        ("name,amount\nRNA_1,5\n", "None of the spike-ins"),
    ],
)
def test_faults_in_the_spike_in_table_are_named(text, cause, frame, saved):
    with pytest.raises(InputError, match=cause):
        read_counts(frame, spike_ins=saved(text))


@pytest.mark.parametrize("dilution", [50_000, 1 / 50_000])
def test_molecules_from_the_vendors_table(dilution, frame, saved):
    counts = read_counts(frame, ercc_table=saved(VENDOR), ercc_mix=2, ercc_dilution=dilution, ercc_volume=0.5)
    assert counts.molecules.tolist() == pytest.approx([1505.53519, 120.4428152], rel=1e-12)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"ercc_mix": None}, "also needs `ercc_mix`"),
        ({"ercc_mix": 3}, "Mix 3"),
        ({"ercc_volume": 0}, "above 0"),
        ({"ercc_table": None}, "need the vendor's table"),
        ({"spike_ins": {"ERCC-00002": 1}}, "not both"),
    ],
)
def test_the_vendors_table_needs_all_its_options(changed, cause, frame, saved):
    options = {"ercc_table": saved(VENDOR), "ercc_mix": 1, "ercc_dilution": 10, "ercc_volume": 1}
    with pytest.raises(InputError, match=cause):
        read_counts(frame, **options | changed)
