import anndata
import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Three genes and two spike-ins in four cells."""
    return pd.DataFrame(
        [[1, 0, 3, 1200], [0, 4, 5, 0], [2, 2, 0, 1], [7, 8, 9, 6], [1, 0, 2, 3]],
        index=["Actb", "ERCC1", "Sox2", "ERCC-00002", "ERCC-00003"],
        columns=["c1", "c2", "c3", "c4"],
    )


@pytest.fixture
def molecules():
    return {"ERCC-00002": 100.0, "ERCC-00003": 12.5}


@pytest.fixture
def annotated(frame, molecules):
    obs = pd.DataFrame({"batch": [1, 2, 1, 2], "kind": pd.Categorical(["a", "a", "b", "b"])}, index=frame.columns)
    var = pd.DataFrame({"molecules": pd.Series(molecules).reindex(frame.index)})
    return anndata.AnnData(frame.to_numpy(np.float32).T.copy(), obs=obs, var=var)


@pytest.fixture
def saved(tmp_path):
    """Write text to a file, byte for byte."""

    def save(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return save
