"""The small formulas that map another program's variables to ours, such as ``exp(log_mu)`` or ``1 / size``."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyvalid.support.errors import InputError

_FUNCTIONS: dict[str, Any] = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}


def evaluate(formula: str, variable: Callable[[str], NDArray]) -> NDArray:
    """The value of a formula, given a function that looks its variables up. The text is never run as code."""
    advice = (
        f"Cannot read the formula {formula!r}. It may hold variables, numbers, + - * / ** and "
        f"{', '.join(_FUNCTIONS)}. Put a variable in quotes if its name has other signs in it."
    )

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name) | ast.Constant(str(name)):
                return variable(name)
            case ast.Constant(int(number) | float(number)):
                return float(number)
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](value(left), value(right))
            case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(argument))
        raise InputError(advice)

    try:
        tree = ast.parse(formula.strip(), mode="eval")
    except SyntaxError:
        raise InputError(advice) from None
    with np.errstate(all="ignore"):
        return np.asarray(value(tree.body))
