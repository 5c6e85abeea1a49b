"""Contrasts of levels, as users write them: "B - C", or "(A + B)/2 - C"."""

import ast
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pyvalid.support.errors import InputError, some

_NUMBER = r"(?:\d+\.?\d*|\.\d+)"


def parse_contrasts(given: str | Sequence[str] | None, levels: Sequence[str] | None) -> dict[str, dict[str, float]]:
    """The weights of each contrast, under its text. A numeric condition has None for ``levels``."""
    texts = [given] if isinstance(given, str) else given or ()
    if texts and len(levels or ()) < 2:
        raise InputError(
            "`contrast` compares the levels of a `condition`. To make levels of numbers, give `reference`."
        )
    return {str(text).strip(): contrast_weights(str(text), levels or ()) for text in texts}


def contrast_weights(text: str, levels: Sequence[str]) -> dict[str, float]:
    """The weight of each level that has one. A level's name may hold any signs, and the longest that fits is taken."""
    known = "|".join(map(re.escape, sorted(levels, key=len, reverse=True)))
    # Levels may be numbers, so a number is a weight only where it multiplies or divides.
    token = re.compile(
        rf"\s*(?:(?P<weight>/\s*{_NUMBER}|\*\s*{_NUMBER}(?![\w.])|{_NUMBER}(?:\s*/\s*{_NUMBER})?\s*\*)"
        rf"|(?P<quote>[`'\"]?)(?P<level>{known})(?P=quote)(?=\s*(?:$|[-+\u2212*/)])|\s+(?:vs|against)\b)"
        r"|(?P<sign>[-+()])|(?P<minus>\u2212|vs\b\.?|against\b))"
    )
    code, at, named = [], 0, dict[str, int]()
    while text[at:].strip():
        if not (found := token.match(text, at)):
            raise InputError(
                f"`contrast` is {text!r}, in which {text[at:].strip()!r} does not start with a level. The levels are "
                f"{some(levels, 20)}."
            )
        level, at = found["level"], found.end()
        word = found["weight"] or found["sign"] or "-"
        code.append(word if level is None else f"_{named.setdefault(level, len(named))}")
    try:
        with np.errstate(all="raise"):
            weights = np.atleast_1d(_weights(ast.parse(" ".join(code), mode="eval").body, len(named)))
    except (SyntaxError, ArithmeticError, RecursionError):
        weights = np.ones(1)
    if abs(weights.sum()) > 1e-9 or not (np.abs(weights) > 1e-9).any():
        raise InputError(
            f"`contrast` must be a difference of levels whose weights sum to 0, such as 'B - C' or '(A + B)/2 - C', "
            f"but {text!r} is not."
        )
    return {level: float(weight) for level, weight in zip(named, weights, strict=True) if abs(weight) > 1e-9}


def _weights(node: ast.expr, size: int) -> NDArray[np.float64]:
    """A number, or a weight for each level."""
    match node:
        case ast.Name(name):
            return np.eye(size)[int(name[1:])]
        case ast.Constant(int() | float() as number):
            return np.array(number, float)
        case ast.UnaryOp(op, operand):
            return _weights(operand, size) * (-1 if isinstance(op, ast.USub) else 1)
        case ast.BinOp(left, op, right):
            first, second = _weights(left, size), _weights(right, size)
            if isinstance(op, ast.Add | ast.Sub) and first.ndim == second.ndim:
                return first + second * (1 if isinstance(op, ast.Add) else -1)
            if isinstance(op, ast.Mult) and not (first.ndim and second.ndim):
                return first * second
            if isinstance(op, ast.Div) and not second.ndim:
                return first / second
    raise SyntaxError
