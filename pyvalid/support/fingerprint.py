"""Telling a user's functions apart, so that a run with one does not resume from another's results.

A digest follows whatever a function can reach: its helpers, its classes, the values that it reads, and the R files that
it names. It is of the code that is loaded, which a file edited since then no longer shows. An installed library is not
followed, and counts by its version.
"""

import dataclasses
import dis
import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

import bridge

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(_PACKAGE))
_SOURCE_ENDINGS = r"\.(?:[Rr]|stan|cpp|hpp|c|h)"
# A whole string that is a file's name, or such a name within code or within a command.
_FILE_NAMES = [
    re.compile(rf"""([^"'\n]{{1,300}}{_SOURCE_ENDINGS})(?:["']|$)"""),
    re.compile(rf"""[^\s"'(]{{1,300}}{_SOURCE_ENDINGS}\b"""),
]
# Longer text is data, and is not searched for names of files.
_LONGEST_CODE = 10**6


def function_name(function: Callable[..., Any]) -> str:
    """What to call a function, a partial or a callable object in a report."""
    inner = function.func if isinstance(function, partial) else function
    return getattr(inner, "__name__", type(inner).__name__)


def code_digest(root: Any, *, own: bool = False) -> str:
    """A digest of a function, a model or any other object, and of the user's code and values within its reach.

    With ``own``, pyvalid's code is followed too.
    """
    digest, walk = hashlib.sha256(), _Walk(own)
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, bytes):
            digest.update(b"%d:" % len(value) + value)
        else:
            waiting += walk.parts(value)
    return digest.hexdigest()[:16]


@cache
def package_digest() -> str:
    """A digest of pyvalid's own source, which in a checkout changes without its version."""
    files = sorted([*_PACKAGE.rglob("*.py"), *bridge.R_SOURCES.glob("*.R")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


class _Walk:
    """Breaks each value into bytes and further values, and remembers what it has met so that circles end."""

    def __init__(self, own: bool) -> None:
        self._own = own
        self._met: dict[object, Any] = {}
        self._folders = [Path()]

    def parts(self, value: Any) -> list[Any]:
        if isinstance(value, str | Path):
            name = value.name if isinstance(value, Path) else value  # A folder may move between two runs.
            return [ascii(name).encode(), *self._files(str(value))]
        if value is None or isinstance(value, int | float | complex | np.generic):
            return [repr(value).encode()]
        if isinstance(value, tuple):
            return [len(value), *value]
        if isinstance(value, set | frozenset):
            return sorted(map(code_digest, value))
        if isinstance(value, CodeType):
            return [value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, value.co_consts]
        if not self._first(id(value), value):
            return [b"met"]
        with suppress(Exception):  # What cannot be looked into, such as a lock or a closed file, counts by its type.
            return self._object(value)
        return [type(value)]

    def _object(self, value: Any) -> list[Any]:
        if isinstance(value, ModuleType):
            return [value.__name__, _version(value.__name__)]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            if not self._follows(sys.modules.get(value.__module__)):
                return [value.__qualname__, _version(value.__module__)]
            members = [(name, each) for name, each in vars(value).items() if callable(each) or name[:2] != "__"]
            return [*value.__bases__, *members]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, Mapping | list):
            return [tuple(value.items() if isinstance(value, Mapping) else value)]
        if isinstance(value, np.ndarray):
            return [value.dtype.str, value.shape, value.tolist() if value.dtype.kind in "OT" else value.tobytes()]
        if dataclasses.is_dataclass(value):  # Its fields, but not what it has cached.
            return [type(value), *(getattr(value, field.name, None) for field in dataclasses.fields(value))]
        # jax.jit and functools.cache wrap a function. Anything else says what it holds as it would to pickle.
        return [value.__wrapped__ if hasattr(value, "__wrapped__") else value.__reduce_ex__(4)]

    def _function(self, function: FunctionType) -> list[Any]:
        code, enclosed = function.__code__, []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # A variable that has no value yet.
                enclosed.append(cell.cell_contents)
        if _is_library(code.co_filename) and not self._is_own(function.__module__):
            # It may wrap a user's function, as jax.vmap does.
            return [function.__qualname__, _version(function.__module__), *filter(callable, enclosed)]
        self._folders.append(Path(code.co_filename).parent)
        nested = list(_nested(code))
        names = list(dict.fromkeys(name for each in nested for name in each.co_names))
        reached = [function.__globals__[name] for name in names if name in function.__globals__]
        reached += [module for each in nested for module in _imported(each, function.__globals__)]
        reached += enclosed
        modules = set()
        for each in reached:  # The list grows, to follow package.module.helper.
            if isinstance(each, ModuleType) and self._follows(each) and each not in modules:
                modules.add(each)
                reached += [vars(each)[name] for name in names if name in vars(each)]
        return [code, function.__defaults__, function.__kwdefaults__, *reached]

    def _follows(self, module: ModuleType | None) -> bool:
        return self._is_own(getattr(module, "__name__", None)) or _is_users_module(module)

    def _is_own(self, module: str | None) -> bool:
        return self._own and str(module).partition(".")[0] == _PACKAGE.name

    def _files(self, text: str) -> Iterator[Any]:
        """The text of each source file that is named, from the working folder or from that of any code met so far."""
        if "." not in text or len(text) > _LONGEST_CODE or not re.search(_SOURCE_ENDINGS + r"\b", text):
            return
        for name in dict.fromkeys(name for pattern in _FILE_NAMES for name in pattern.findall(text)):
            for folder in dict.fromkeys(self._folders):
                with suppress(OSError, ValueError, RuntimeError):
                    if (file := (folder / Path(name).expanduser()).resolve()).is_file() and self._first(file, file):
                        self._folders.append(file.parent)
                        yield file.read_text(encoding="latin-1")

    def _first(self, key: object, value: Any) -> bool:
        """Holding on to the value keeps its id from being used again."""
        first = key not in self._met
        self._met[key] = value
        return first


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imported(code: CodeType, namespace: dict[str, Any]) -> Iterator[ModuleType]:
    """The modules that import statements within a function give. Each follows its level and its list of names."""
    if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:
        return
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                yield __import__(step.argval, namespace, None, names.argval, level.argval)


@cache
def _is_library(file: str) -> bool:
    return file.startswith("<frozen") or any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)


def _is_users_module(module: ModuleType | None) -> bool:
    """A notebook or a prompt has no file, but neither has a module that is built into Python."""
    if file := getattr(module, "__file__", None):
        return not _is_library(file)
    name = getattr(module, "__name__", "")
    return name not in sys.builtin_module_names and not any(map(_is_library, getattr(module, "__path__", ())))


def _version(module: str | None) -> str:
    return str(getattr(sys.modules.get(str(module).partition(".")[0]), "__version__", ""))
