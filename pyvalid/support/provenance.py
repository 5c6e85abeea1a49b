"""How a result was made, and what was left out or assumed on the way.

Each call of a public function keeps a record. Code beneath it adds to that with ``note``, and a result that is
``Recorded`` leaves with the record as its ``provenance``. Reports and saved files are sent to other people, so a record
names each file without its folder, and each object by its type and size alone.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from pyvalid.support.progress import say

WARNING = "Warning: "
"""Marks a note that casts doubt on the result. A report shows it on its first screen, and ``--quiet`` prints it."""
INCIDENTAL = frozenset(
    {"out", "into", "key", "save", "per_sample", "force", "strict", "jobs", "progress", "scheduler", "checkpoint"}
)
"""The arguments that say where work runs or goes. They cannot change a result, and are not recorded."""

# A larger file is known by its size alone, since reading it again would take seconds.
_MOST_HASHED_BYTES = 2**28
_MOST_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What it takes to make a result again, and the notes on its data."""

    version: str = import_module("pyvalid").__version__  # A plain import would put every module in a circle, to mypy.
    command: str | None = None
    """The command line, or the call in Python."""
    seed: int | None = None
    """None if the work draws no random numbers of its own."""
    inputs: Sequence[Mapping[str, Any]] = ()
    """Each file's ``name``, ``bytes`` and ``sha256``, and each object's ``name`` and ``shape``."""
    made_from: Sequence[Mapping[str, Any]] = ()
    """The ``facts`` of each fit or other result that it rests on."""
    notes: Sequence[str] = ()
    """Whatever was left out, assumed or doubted, here or in those results."""

    @property
    def facts(self) -> dict[str, Any]:
        """All but the notes, as JSON values."""
        lists = {"inputs": [*self.inputs], "made_from": [*self.made_from]}
        return {"version": self.version, "command": self.command, "seed": self.seed} | lists

    @property
    def warnings(self) -> list[str]:
        return [each for each in self.notes if WARNING in each]

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of ``dataclasses.asdict``."""
        lists: dict[str, Any] = {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        return cls(**{**values, **lists})


class Recorded:
    """What a public function returns with its ``provenance``. A dataclass that is saved declares that as a field."""

    provenance: Provenance | None = None

    def own_notes(self) -> Iterable[str]:
        """The notes that it holds as data. They join those of its provenance, and of whatever is made from it."""
        return ()


@dataclass(eq=False)
class _Record:
    """A provenance in the making. The public functions that are called beneath the first one share it."""

    command: str
    seed: int | None
    arguments: Mapping[str, Any]
    sources: list[Provenance] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def provenance(self) -> Provenance:
        paths = {name: value for name, value in self.arguments.items() if _is_path(value)}
        inputs = [
            {"argument": name, **(_about_file(value) if name in paths else _about_object(value))}
            for name, value in self.arguments.items()
            if name in paths or isinstance(value, Recorded) or _is_matrix(value)
        ]
        notes = [*dict.fromkeys(self.notes)]
        for path in filter(os.path.dirname, map(os.fspath, paths.values())):
            notes = [each.replace(path, file_name(path)) for each in notes]
        earlier = [source.facts for source in self.sources if source.command not in (None, self.command)]
        return Provenance(
            command=self.command, seed=self.seed, inputs=(*inputs,), made_from=(*earlier,), notes=(*notes,)
        )


_record: ContextVar[_Record | None] = ContextVar("record", default=None)
_typed: ContextVar[str | None] = ContextVar("typed", default=None)


def note(message: str, *, show: bool = True) -> None:
    """Record something that was left out, assumed or doubted, and say it too if progress is shown.

    A worker process has no record, so its notes must come back as data and be noted by the caller.
    """
    say(message, show=show)
    if (record := _record.get()) is not None:
        record.notes.append(message)


def noting(tell: Callable[[str], None]) -> Callable[[str], None]:
    """``tell``, with each message recorded too, unless ``tell`` notes it itself, as it may with a group's name."""

    def both(message: str) -> None:
        notes = [] if (record := _record.get()) is None else record.notes
        before = len(notes)
        tell(message)
        if len(notes) == before:
            notes.append(message)

    return both


def inherit(source: Recorded) -> None:
    """Record that the work in hand rests on ``source``, whose notes then hold for it too."""
    if (record := _record.get()) is not None:
        if (given := source.provenance) is not None and not any(given is each for each in record.sources):
            record.sources.append(given)
            record.notes += given.notes
        record.notes += source.own_notes()


def recorded(name: str, run: Callable[[], Any], given: Mapping[str, Any], seed: object) -> Any:
    """Call ``run``, which is the public function ``name`` with the arguments ``given``, and stamp its result."""
    outer = _record.get()
    arguments = {key: value for key, value in given.items() if key not in INCIDENTAL}
    seed = int(seed) if isinstance(seed, Integral) else None
    record = outer or _Record(_typed.get() or _call(name, arguments), seed, arguments)
    token = _record.set(record)
    try:
        for value in arguments.values() if outer is None else ():
            if isinstance(value, Recorded):
                inherit(value)
        result = run()
        is_new = isinstance(result, Recorded) and not any(result is each for each in given.values())
        if is_new and not any(result.provenance is each for each in record.sources):
            record.notes += result.own_notes() if outer is None else ()
            stamp(result)
        return result
    finally:
        _record.reset(token)


def stamp[Kind: Recorded](result: Kind) -> Kind:
    """Give a result the record so far. Only a function that saves a result before it returns needs to call this."""
    if (record := _record.get()) is not None:
        object.__setattr__(result, "provenance", record.provenance())  # Results are frozen.
    return result


@contextmanager
def typed_as(command: str) -> Iterator[None]:
    """Within this block results record this command line, in place of the call in Python."""
    token = _typed.set(command)
    try:
        yield
    finally:
        _typed.reset(token)


@contextmanager
def apart() -> Iterator[None]:
    """Keep a block's work, such as the fit of a simulated data set, out of the record of the user's own data."""
    record, typed = _record.set(None), _typed.set(None)
    try:
        yield
    finally:
        _typed.reset(typed)
        _record.reset(record)


def file_name(path: str | os.PathLike[str]) -> str:
    """A file or folder, without the folders that hold it."""
    return os.path.basename(os.path.abspath(path))  # noqa: PTH100, PTH119, as resolving would follow links


def without_folder(value: Any) -> Any:
    """An argument as it is recorded."""
    return file_name(value) if isinstance(value, os.PathLike) or _is_path(value) else value


def _is_path(value: object) -> bool:
    """Text is as likely to be a column's name, which a folder here may share, so it must look like a path too."""
    if not isinstance(value, str | os.PathLike) or (isinstance(value, str) and not {".", os.sep} & {*value}):
        return False
    return os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111, as Path raises for odd text


def _call(name: str, arguments: Mapping[str, Any]) -> str:
    return f"pyvalid.{name}({', '.join(f'{key}={_spelt(value)}' for key, value in arguments.items())})"


def _spelt(value: Any) -> str:
    value = without_folder(value.item() if getattr(value, "shape", None) == () else value)
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, list | tuple) and len(value) <= _MOST_LISTED:
        return f"[{', '.join(map(_spelt, value))}]"
    if isinstance(value, dict) and len(value) <= _MOST_LISTED:
        return f"{{{', '.join(f'{_spelt(key)}: {_spelt(each)}' for key, each in value.items())}}}"
    return f"<{value.__name__ if callable(value) and hasattr(value, '__name__') else type(value).__name__}>"


def _is_matrix(value: Any) -> bool:
    """A user's model may have a parameter that is called ``shape``."""
    return isinstance(shape := getattr(value, "shape", None), tuple) and len(shape) == 2


def _about_object(value: Any) -> dict[str, Any]:
    return {"name": _spelt(value)} | ({"shape": [*map(int, value.shape)]} if hasattr(value, "shape") else {})


def _about_file(given: str | os.PathLike[str]) -> dict[str, Any]:
    path, about = Path(given).expanduser().absolute(), {"name": file_name(given)}
    if not path.is_file():
        return about
    status = path.stat()
    digest = _sha256(path, status.st_size, status.st_mtime_ns) if status.st_size <= _MOST_HASHED_BYTES else None
    return about | {"bytes": status.st_size, "sha256": digest}


@lru_cache(maxsize=16)
def _sha256(path: Path, size: int, modified: int) -> str | None:
    """``size`` and ``modified`` tell the cache that the file has changed."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # It was not needed, or the work would have failed.
        return None
