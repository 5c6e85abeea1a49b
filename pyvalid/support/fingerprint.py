"""Telling a user's functions apart, so that a run with one does not resume from another's results."""

import hashlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np


def function_name(function: Callable[..., Any]) -> str:
    inner = function.func if isinstance(function, partial) else function
    return getattr(inner, "__name__", type(inner).__name__)


def code_digest(function: Callable[..., Any]) -> str:
    """Changes with the function's own code, and with the numbers and text that it reads from outside."""
    bound: dict[Any, Any] = {}
    if isinstance(function, partial):
        bound = {**dict(enumerate(function.args)), **function.keywords}
        function = function.func
    if inspect.isfunction(function):
        seen = inspect.getclosurevars(function)
        bound |= {**seen.globals, **seen.nonlocals}
    plain = {key: np.asarray(value).tolist() for key, value in bound.items() if _is_plain(value)}
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt, or a callable object
        source = ""
    return hashlib.sha256(f"{source}{plain}".encode()).hexdigest()[:16]


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str | np.ndarray)
