import signal
import subprocess
import sys

import anndata
import numpy as np
import pytest

import pyvalid
from pyvalid.support.hdf5_output import write_anndata, write_hdf5
from tests.fits import made_up_fit

# In a process of its own, because the fault was a crash as Python exits.
_ON_A_FULL_DISK = """
import os, resource, pyvalid
fit, simulation = pyvalid.load_fit("fit.nc"), pyvalid.simulate()
denoised = pyvalid.denoise(fit)
for limit, write in [
    (2_000, lambda: fit.save("fit.nc", force=True)),
    (os.path.getsize("fit.nc") - 100, lambda: fit.save("fit.nc", force=True)),
    (8_000, lambda: simulation.save("data.h5ad", force=True)),
    (os.path.getsize("data.h5ad") + 2_000, lambda: denoised.annotate("data.h5ad")),
]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        write()
    except pyvalid.InputError as error:
        print(error)
"""


def test_a_full_disk_gives_one_line_and_keeps_the_earlier_files(tmp_path):
    simulation = pyvalid.simulate(genes=25, cells=14)
    simulation.save(tmp_path / "data.h5ad")
    made_up_fit(simulation, 0, draws=20).save(tmp_path / "fit.nc")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = subprocess.run([sys.executable, "-c", _ON_A_FULL_DISK], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert [line.split(": ")[-1] for line in run.stdout.splitlines()] == ["File too large."] * 4
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_anndata_reads_what_was_written(tmp_path):
    write_anndata(anndata.AnnData(np.eye(2), obs={"batch": ["a", "a"]}, uns={"n": 1}), tmp_path / "data.h5ad")
    back = anndata.read_h5ad(tmp_path / "data.h5ad")
    assert (back.X.tolist(), back.obs["batch"].dtype, back.uns) == ([[1, 0], [0, 1]], "category", {"n": 1})


def test_ctrl_c_waits_for_the_write_to_end(tmp_path):
    def write(file):
        signal.raise_signal(signal.SIGINT)
        file.write(b"whole")

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            write_hdf5(tmp_path / "x", write)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (tmp_path / "x").read_bytes() == b"whole"
