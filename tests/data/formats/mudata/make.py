"""Writes the file that test_annotated.py reads. Run it here, with mudata installed, and gzip the file."""

import anndata
import mudata
import numpy as np
import pandas as pd

cells = pd.Index(["c1", "c2", "c3", "c4"])
rna = anndata.AnnData(np.array([[1, 0], [0, 4], [3, 5], [9, 0]]), pd.DataFrame({"kind": [*"TTTB"]}, cells))
rna.var_names = ["Actb", "Sox2"]
protein = anndata.AnnData(np.ones((3, 1), int), pd.DataFrame({"donor": [*"zyx"]}, cells[:0:-1]))
protein.var_names = ["CD3"]
data = mudata.MuData({"prot": protein, "rna": rna})
data.obs["kind"] = pd.Series(["T", "NK", "NK", "B"], cells)
data.write("relabelled.h5mu")
