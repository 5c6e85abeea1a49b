import errno
import os
import time

import pandas as pd
import pytest

from pyvalid import InputError
from pyvalid.support.files import check_target, protecting, rewriting, write_csv, writing
from pyvalid.support.threads import map_threads


def listing(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_write_keeps_the_earlier_file_and_leaves_nothing(tmp_path, failure):
    (tmp_path / "fit.nc").write_text("earlier")
    expected = (InputError, "No space left") if isinstance(failure, OSError) else (KeyboardInterrupt, None)
    with pytest.raises(expected[0], match=expected[1]), writing(tmp_path / "fit.nc", force=True) as draft:
        draft.write_text("half")
        raise failure
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]
    assert listing(tmp_path) == {"fit.nc": "earlier"}


def test_force_replaces_a_folders_own_files_only(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "report.html").write_text("old")
    with pytest.raises(InputError, match="force=True"):
        check_target(tmp_path, force=False, folder=True)
    with writing(tmp_path, force=True, folder=True) as draft:
        (draft / "report.html").write_text("new")
    assert listing(tmp_path) == {"notes.txt": "mine", "report.html": "new"}


def test_an_empty_or_missing_folder_needs_no_force(tmp_path):
    for target in (tmp_path, tmp_path / "a" / "b"):
        with writing(target, force=False, folder=True) as draft:
            (draft / "x").write_text("1")
    assert listing(tmp_path) == {"x": "1", "a/b/x": "1"}


def test_what_a_killed_run_left_does_not_block_the_next(tmp_path):
    (tmp_path / ".pyvalid-k1lled").mkdir()
    assert check_target(tmp_path, force=False, folder=True) == tmp_path


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="already exists"), writing(tmp_path / "x", force=False) as draft:
        draft.write_text("ours")
        (tmp_path / "x").write_text("theirs")
    assert listing(tmp_path) == {"x": "theirs"}


def test_impossible_targets_are_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder that you may write to"):
        check_target(tmp_path / "file" / "fit.nc", force=True)
    with pytest.raises(InputError, match="is a folder, but the output is a file"):
        check_target(tmp_path, force=True)


def test_text_does_not_become_a_formula_and_numbers_stay_numbers(tmp_path):
    index = pd.MultiIndex.from_tuples([("mu", "=1+1"), ("mu", "NA")], names=["block", "name"])
    write_csv(pd.DataFrame({"@x": [-1.5, 2], "why": ["-cmd", "fine"]}, index=index), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "block,name,'@x,why",
        "mu,'=1+1,-1.5,'-cmd",
        "mu,NA,2,fine",
    ]


def test_a_path_that_cannot_even_be_looked_at_is_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot write .* too long"):
        check_target(tmp_path / ("x" * 300), force=False)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with writing("~/x", force=False) as draft:
        draft.write_text("1")
    assert listing(tmp_path) == {"home/x": "1"}


@pytest.mark.parametrize(
    ("source", "out", "folder"),
    [
        ("counts.csv", "counts.csv", False),
        ("counts.csv", "link.csv", False),
        ("counts.csv", ".", True),  # whose draft holds a counts.csv
        ("tenx", "tenx/barcodes.tsv.gz", False),
        ("tenx/matrix.mtx", "tenx/barcodes.tsv.gz", False),
        ("tenx", "tenx/alevin/quants_rows.txt", False),
        ("cells.zarr", "cells.zarr", True),
        ("cells.zarr", "cells.zarr/X/0", False),
    ],
)
def test_force_never_replaces_an_input(tmp_path, source, out, folder):
    tenx = ["tenx/matrix.mtx", "tenx/barcodes.tsv.gz", "tenx/alevin/quants_rows.txt"]
    for name in ["counts.csv", *tenx, "cells.zarr/X/0", "cells.zarr/zarr.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("input")
    (tmp_path / "link.csv").symlink_to("counts.csv")
    before = listing(tmp_path)
    with (
        pytest.raises(InputError, match="which is an input"),
        protecting([tmp_path / source, None]),
        writing(tmp_path / out, force=True, folder=folder) as draft,
    ):
        for path in [draft / "a.html", draft / "counts.csv"] if folder else [draft]:
            path.write_text("output")
    assert listing(tmp_path) == before


def test_an_earlier_output_beside_the_input_can_be_replaced(tmp_path):
    (tmp_path / "fit.nc").write_text("earlier")
    with protecting([tmp_path]), writing(tmp_path / "fit.nc", force=True) as draft:
        draft.write_text("new")
    assert listing(tmp_path) == {"fit.nc": "new"}


def test_rewrites_take_turns_and_keep_the_mode_and_owner(tmp_path):
    (path := tmp_path / "data").write_text("")
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()

    def add(letter):
        with rewriting(path) as draft:
            text = draft.read_text()
            time.sleep(0.02)
            draft.write_text(text + letter)

    list(map_threads(add, "abcdef", jobs=6))
    assert sorted(path.read_text()) == list("abcdef")
    assert [getattr(path.stat(), name) == getattr(before, name) for name in ("st_mode", "st_uid", "st_gid")] == [
        True
    ] * 3
    assert [each.name for each in tmp_path.iterdir()] == ["data"]


def test_a_rewrite_does_not_undo_what_a_program_without_the_lock_wrote_meanwhile(tmp_path):
    (path := tmp_path / "data").write_text("old")
    with pytest.raises(InputError, match="Another program changed"), rewriting(path) as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"
