import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import read_elem, write_elem

import pyvalid
from pyvalid.data.formats.encoded import decode

COLUMNS = {
    "number": [1.5, np.nan, 3],
    "flag": [True, False, True],
    "objects": np.array(["a", "NA", "Größe"], object),
    "text": pd.array(["a", None, ""], "str"),
    "nullable text": pd.array(["a", None, "nan"], "string"),
    "nullable number": pd.array([1, None, 3], "Int64"),
    "stage": pd.Categorical(["late", None, "early"], ["late", "unused", "early"], ordered=True),
    "plate": pd.Categorical([10, 2, 10]),
}


@pytest.mark.parametrize("columns", [COLUMNS, {}])
@pytest.mark.parametrize("index", [pd.Index(["x", "y", "x"]), pd.Index(["1", "2", "3"], object, name="barcode")])
def test_a_table_is_as_anndata_reads_it(columns, index, tmp_path):
    with h5py.File(tmp_path / "table.h5", "w") as file:
        write_elem(file, "obs", pd.DataFrame(columns, index))
        pd.testing.assert_frame_equal(decode(file["obs"]), read_elem(file["obs"]))


def test_a_usual_file_is_read_without_anndata(tmp_path):
    path = pyvalid.simulate(batches=2).save(tmp_path / "counts.h5ad")
    script = "import sys, pyvalid; pyvalid.read_counts(sys.argv[1], batch='batch'); assert 'anndata' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, path], check=True)
