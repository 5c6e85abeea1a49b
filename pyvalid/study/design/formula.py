"""The formula of ``adjust``, in the notation of R's models.

Formulaic only splits it into terms. What stands inside a term is worked out here, from a fixed set of operators and
functions, so a formula never runs as Python.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from pyvalid.data.assay import as_text
from pyvalid.study.design.variables import Variable
from pyvalid.support.errors import InputError

type Term = tuple[str, ...]
"""The factors whose product a term is."""


def _basis(name: str, *arguments: Any, **options: Any) -> np.ndarray:
    from formulaic.transforms import TRANSFORMS

    columns = TRANSFORMS[name](*arguments, **options)
    return np.column_stack([*columns.values()]) if isinstance(columns, dict) else np.asarray(columns)


_AS_LABELS = ("factor", "as.factor", "C")
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["numeric", "as.numeric", "I"], lambda x: x),
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    **{
        name: partial(lambda function, x: function(x), getattr(np, name))
        for name in ("log2", "log10", "log1p", "sqrt", "exp", "abs", "sin", "cos")
    },
    "center": lambda x: x - np.mean(x),
    "scale": lambda x: (x - np.mean(x)) / (np.std(x) or 1),
    "poly": lambda x, degree=1: _basis("poly", x, degree=min(int(degree), len(np.unique(x)) - 1) or 1, raw=False),
    "bs": lambda x, df=None, degree=3: _basis("bs", x, df=df and int(df), degree=int(degree)),
    "ns": lambda x, df=3: _basis("cr", x, df=int(df), constraints="center"),
}
FUNCTIONS = (*_AS_LABELS, *_OF_NUMBERS)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_TOKEN = re.compile(
    r"""(?P<plain>"[^"]*"|'[^']*'|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])|[\w.]+(?=\s*=(?!=))|%in%)"""
    r"|`(?P<quoted>[^`]+)`|(?P<function>[\w.]+)(?=\s*\()|(?P<name>[\w.]+)"
)
_STAND_IN = re.compile(r"\b_(\d+)_\b")


@dataclass(frozen=True)
class Formula:
    """Terms in which ``_0_``, ``_1_`` and so on stand for the ``columns``, whose own names may be any text."""

    text: str
    terms: tuple[Term, ...]
    columns: tuple[str, ...]

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if text is not None and not isinstance(text, str):
            raise InputError(f"`adjust` must be a formula such as 'sex + age', not {text!r}.")
        if not text or not text.strip():
            return cls("", (), ())
        import formulaic  # It takes a third of a second to import.
        from formulaic.errors import FormulaicError

        columns: dict[str, str] = {}
        try:
            code = _TOKEN.sub(partial(_stand_in, columns), text).replace("^", "**")
            if "|" in re.sub(r"\"[^\"]*\"|'[^']*'", "", code):
                raise SyntaxError("random effects are set by `subject` and `sample`")
            if not isinstance(parsed := formulaic.Formula(code), formulaic.SimpleFormula):
                raise SyntaxError("it has more than one part")
            terms = [[each.expr for each in term.factors if each.eval_method.value != "literal"] for term in parsed]
            for term in terms:
                for factor in term:
                    _check(ast.parse(factor, mode="eval").body)
            return cls(text, tuple(tuple(term) for term in terms if term), tuple(columns))
        except (FormulaicError, SyntaxError, RecursionError) as error:
            problem = cls(text, (), tuple(columns)).spelt(str(error).splitlines()[0].rstrip("."))
        raise InputError(
            f"`adjust` must be a formula such as 'sex + age', but {text!r} is not: {problem}. Join its terms with +, "
            "and put backticks round a name that holds spaces or signs."
        )

    def spelt(self, code: str) -> str:
        """With the columns' own names."""
        return _STAND_IN.sub(lambda match: self.columns[int(match[1])], code)

    def name(self, term: Term) -> str:
        return self.spelt(":".join(term))

    def reads(self, term: Term) -> list[str]:
        """The columns that a term is made from."""
        return [*dict.fromkeys(self.columns[int(number)] for number in _STAND_IN.findall(" ".join(term)))]

    def factors(self, term: Term, variables: Mapping[str, Variable]) -> list[Any]:
        """Each factor's value in every row: a Categorical of labels, or numbers in one or more columns."""
        named = {f"_{at}_": variables[name] for at, name in enumerate(self.columns) if name in variables}
        try:
            with np.errstate(all="ignore"):
                values = [_value(ast.parse(factor, mode="eval").body, named) for factor in term]
        except InputError:
            raise
        except (TypeError, ValueError, ArithmeticError, MemoryError) as error:
            cause = re.sub(r"^\S*<lambda>\(\)", "a function", str(error))
            raise InputError(f"{self.name(term)!r} in `adjust` cannot be worked out: {cause}.") from None
        if not all(np.ndim(value) for value in values):
            raise InputError(f"{self.name(term)!r} in `adjust` reads no column.")
        return values

    def matrix(self, term: Term, values: list[Any]) -> pd.DataFrame:
        """A term's columns of the design, from its ``factors``.

        As in R, labels lose their first level if the term without them is in the formula too, or is the intercept.
        """
        blocks, known = [], {frozenset(each) for each in ((), *self.terms)}
        for factor, value in zip(term, values, strict=True):
            name = self.spelt(factor)
            if isinstance(value, pd.Categorical):
                reduced, value = frozenset(term) - {factor} in known, value.remove_unused_categories()
                levels = [*enumerate(value.categories)][reduced:]
                blocks.append([(f"{name}[{'T.' * reduced}{level}]", value.codes == at) for at, level in levels])
            elif value.ndim == 1:
                blocks.append([(name, value)])
            else:
                blocks.append([(f"{name}[{at + 1}]", column) for at, column in enumerate(value.T)])
        columns = {
            ":".join(name for name, _ in parts): reduce(operator.mul, (column for _, column in parts))
            for parts in product(*blocks)
        }
        return pd.DataFrame(columns, index=range(len(values[0])), dtype=float)


def _stand_in(columns: dict[str, str], token: re.Match[str]) -> str:
    if token["plain"]:
        return token[0]
    if function := token["function"]:
        if (name := re.sub(r"^(np|numpy)\.", "", function)) not in FUNCTIONS:
            raise SyntaxError(f"it has no function {function!r}, only {', '.join(FUNCTIONS)}")
        return name.removeprefix("as.")
    return columns.setdefault(token["quoted"] or token["name"], f"_{len(columns)}_")


def _check(node: ast.expr) -> None:
    """Refuse anything but columns, constants, arithmetic, single comparisons and calls of the ``FUNCTIONS``."""
    match node:
        case ast.Name(name) if _STAND_IN.fullmatch(name):
            inside = list[ast.expr]()
        case ast.Constant(int() | float() | str()):
            inside = list[ast.expr]()
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            inside = [operand]
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            inside = [left, right]
        case ast.Call(ast.Name(name), [argument], []) if name in _AS_LABELS:
            inside = [argument]
        case ast.Call(ast.Name(name), arguments, keywords) if name in _OF_NUMBERS:
            inside = [*arguments, *(keyword.value for keyword in keywords)]
        case _:
            raise SyntaxError(f"{ast.unparse(node)!r} is not arithmetic on columns")
    for each in inside:
        _check(each)


def _value(node: ast.expr, variables: Mapping[str, Variable]) -> Any:
    """A factor as a whole. Only here is a column taken for whatever it seems to be."""
    match node:
        case ast.Name(name):
            return variables[name].as_numbers() if variables[name].is_quantity else variables[name].labels
        case ast.Call(ast.Name(function), [ast.Name(name)]) if function in _AS_LABELS:
            return variables[name].labels
        case ast.Call(ast.Name(function), [argument]) if function in _AS_LABELS:
            return pd.Categorical(as_text(_numbers(argument, variables)))
    return _numbers(node, variables)


def _numbers(node: ast.expr, variables: Mapping[str, Variable]) -> Any:
    inner = partial(_numbers, variables=variables)
    match node:
        case ast.Name(name):
            return variables[name].as_numbers()
        case ast.Constant(int() | float() as number):
            return np.float64(number)
        case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq() as op], [ast.Constant(str(label))]):
            return _OPERATORS[type(op)](variables[name].labels, label).astype(float)
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](inner(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return _OPERATORS[type(op)](inner(left), inner(right)).astype(float)
        case ast.Call(ast.Name(name), arguments, keywords) if name in _OF_NUMBERS:
            return _OF_NUMBERS[name](*map(inner, arguments), **{str(each.arg): inner(each.value) for each in keywords})
    raise TypeError("labels stand where numbers are needed")
