"""Output that appears whole or not at all, and never replaces anything unasked."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from pyvalid.support.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

type PathLike = str | os.PathLike[str]

# Drafts are made in hidden folders of this name. A killed process leaves one behind, which must block nothing.
_SCRATCH = ".pyvalid-"
# The files of a Matrix Market folder that are read. Whatever else a user keeps there is not input.
_MATRIX_PARTS = {".mtx", ".tsv", ".txt"}
# A folder that holds one of these is a Zarr store, all of which is input.
ZARR_MARKS = ("zarr.json", ".zgroup")
# Some network file systems answer with the kernel's own ENOTSUPP, 524.
_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, 524}

_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


@contextmanager
def protecting(inputs: Iterable[object]) -> Iterator[None]:
    """Within this block no output replaces a path among ``inputs``, even with ``force``."""
    paths = [Path(each).expanduser() for each in inputs if isinstance(each, str | os.PathLike)]
    token = _inputs.set((*_inputs.get(), *filter(os.path.exists, paths)))
    try:
        yield
    finally:
        _inputs.reset(token)


def also_protect(inputs: Iterable[Path]) -> None:
    """Add inputs that only another input names, such as a sheet's libraries, to the ``protecting`` block in hand."""
    if known := _inputs.get():
        _inputs.set((*known, *inputs))


def check_target(path: PathLike, *, force: bool, folder: bool = False) -> Path:
    """Refuse an output path that cannot or must not be written. Call it before the work that fills it."""
    target = Path(path).expanduser()
    with _explained(target):
        _check(target, force, folder)
    return target


def _check(target: Path, force: bool, folder: bool) -> None:
    if target.exists():
        _check_not_input(target)
        if target.is_dir() != folder:
            found, wanted = ("file", "folder") if folder else ("folder", "file")
            raise InputError(f"{target} is a {found}, but the output is a {wanted}. Choose another path.")
        if not force and (not folder or any(not part.name.startswith(_SCRATCH) for part in target.iterdir())):
            raise InputError(f"{target} already exists. Choose another path, or replace it with `force=True`.")
    home = _nearest_existing(target if folder else target.parent)
    if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {target}: {home} is not a folder that you may write to.")


def _check_not_input(target: Path) -> None:
    for source in _inputs.get():
        folder = source.parent if ".mtx" in source.suffixes else source
        is_store = any((folder / mark).exists() for mark in ZARR_MARKS)
        is_part = (is_store or _MATRIX_PARTS & {*target.suffixes}) and target.resolve().is_relative_to(folder.resolve())
        if is_part or (target.is_file() and target.samefile(source)):
            raise InputError(f"The output would replace {target}, which is an input. Choose another path.")


@contextmanager
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


@contextmanager
def writing(path: PathLike, *, force: bool, folder: bool = False) -> Iterator[Path]:
    """Yield a draft path, and move the draft to ``path`` once the block has ended well.

    In a folder that already exists only the draft's own files are replaced, so ``--out . --force`` deletes nothing.
    """
    target = check_target(path, force=force, folder=folder)
    with (
        _explained(target),
        tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=_nearest_existing(target, folder)) as home,
    ):
        draft = Path(home) / f"draft{''.join(target.suffixes)}"
        if folder:
            draft.mkdir()
        yield draft
        check_target(target, force=force, folder=folder)
        moves = list(_moves(draft, target))
        for _, place in moves:
            if place.exists():
                _check_not_input(place)
        for part, place in moves:
            place.parent.mkdir(parents=True, exist_ok=True)
            part.replace(place)


@contextmanager
def rewriting(target: Path) -> Iterator[Path]:
    """Yield a copy of a file, which takes its place, mode and owner once the block has ended well.

    Other processes that rewrite the same file wait their turn, so that each adds to what the last one left. Where the
    file system has no locks, or the other program takes none, the one that would undo the other's work is refused.
    """
    with (
        _explained(target),
        _locked(target.with_name(f"{_SCRATCH}{target.name}.lock")) if can_lock(target) else nullcontext(),
        tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=target.parent) as home,
    ):
        before, draft = target.stat(), Path(shutil.copy2(target, home))
        yield draft
        for owner in [(-1, before.st_gid), (before.st_uid, -1)] if hasattr(os, "chown") else []:
            with suppress(PermissionError):  # Only root may give a file away, and others only to their own groups.
                os.chown(draft, *owner)
        if any(getattr(target.stat(), name) != getattr(before, name) for name in ("st_ino", "st_size", "st_mtime_ns")):
            raise InputError(f"Another program changed {target} meanwhile, so it was left alone. Try again.")
        draft.replace(target)


def can_lock(path: Path) -> bool:
    """Whether the file system that holds this file has locks. Many of those on clusters do not."""
    try:
        import fcntl

        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except ImportError:  # Windows always has.
        pass
    except OSError as error:
        return error.errno not in _NO_LOCKS
    return True


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock

    with FileLock(path, mode=0o666):  # Colleagues who share the data must be able to wait on it too.
        try:
            yield
        finally:
            with suppress(OSError):  # Those who wait notice that it has gone, and make another.
                path.unlink()


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write a table and its index. Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    import numpy as np
    import pandas as pd

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    def cells(column: pd.Series) -> object:
        if column.dtype.kind == "f":  # float_format would test each value for NaN through pandas, which is slow.
            values = column.to_numpy(float, na_value=np.nan).tolist()
            return ("%.7g," * len(values) % tuple(values)).replace("nan", "").split(",")[:-1]
        if isinstance(column.dtype, pd.StringDtype):
            codes, distinct = column.factorize()
            return np.array([*map(inert, distinct.tolist()), ""], object)[codes]
        return [*map(inert, column.tolist())]

    index = table.iloc[:, :0].rename(index=inert).index
    safe = pd.DataFrame({at: cells(column) for at, (_, column) in enumerate(table.items())}, index, dtype=object)
    safe.columns = table.iloc[:0].rename(columns=inert).columns
    safe.to_csv(path, index=any(name is not None for name in table.index.names), float_format="%.7g")


def _nearest_existing(path: Path, itself: bool = True) -> Path:
    path = path.absolute()
    return next(place for place in ([path] if itself else []) + list(path.parents) if place.exists())


def _moves(draft: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    if draft.is_dir() and target.is_dir():
        for part in draft.iterdir():
            yield from _moves(part, target / part.name)
    else:
        yield draft, target
