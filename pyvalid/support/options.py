"""Keyword options that several public functions share, visible to mypy, to editors and to ``help()``.

An option is defined once, by the function or dataclass that uses it, which gives its default and its description. A
TypedDict marked ``@options_of(that)`` gives its type, and a ``@public`` function takes it as
``**options: Unpack[TheTypedDict]``. TypedDicts combine by inheritance.
"""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from difflib import get_close_matches
from functools import partial, wraps
from numbers import Integral
from typing import Any, cast, get_args

from pyvalid.support.errors import InputError
from pyvalid.support.provenance import recorded
from pyvalid.support.threads import limited

_definitions: dict[type, Callable[..., Any]] = {}


def options_of[Options: type](definition: Callable[..., Any]) -> Callable[[Options], Options]:
    """Mark a TypedDict whose keys are arguments of ``definition``, described in its numpydoc ``Parameters``."""

    def mark(options: Options) -> Options:
        _definitions[options] = definition
        return options

    return mark


def take(options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Those of ``options`` that the TypedDict ``kind`` declares."""
    return {name: value for name, value in options.items() if name in kind.__annotations__}


def nearest(name: str, known: Collection[str]) -> str:
    """A sentence for a message about an unknown name: the closest of those that are known, or else all of them."""
    close = get_close_matches(name, list(known), n=1)
    return f"Did you mean {close[0]}?" if close else f"The choices are: {', '.join(known)}."


def check_whole(name: str, value: object, *, least: int) -> None:
    """Refuse an option that is not a whole number of at least ``least``."""
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")


def public[Function: Callable[..., Any]](**defaults: Any) -> Callable[[Function], Function]:
    """Finish a function of the API.

    Its shared options are spelt out in its signature and docstring, a misspelt option gets the nearest right one,
    ``jobs`` limits every thread pool beneath it, and its result records how it was made. ``defaults`` replace those of
    the shared options' definitions.
    """

    def finish(function: Function) -> Function:
        signature, descriptions = _spelt_out(function, defaults)

        @wraps(function)
        def checked(*args: Any, **options: Any) -> Any:
            for name in options:
                if name not in signature.parameters:
                    advice = nearest(name, signature.parameters)
                    raise InputError(f"{function.__name__} has no option called {name!r}. {advice}")
            if (jobs := options.get("jobs")) is not None:
                check_whole("jobs", jobs, least=1)
            given = dict(zip(signature.parameters, args, strict=False)) | options
            seed = given.get("seed", getattr(signature.parameters.get("seed"), "default", None))
            with limited(jobs):
                return recorded(function.__name__, partial(function, *args, **defaults | options), given, seed)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        if descriptions:
            checked.__doc__ = "\n".join(
                [inspect.getdoc(function) or "", "", "Other Parameters", "-" * 16, *descriptions]
            )
        return cast(Function, checked)

    return finish


def described(definition: Callable[..., Any]) -> dict[str, str]:
    """Each argument's entry in a numpydoc docstring. Arguments that share an entry each have all of it."""
    sections = re.findall(
        r"Parameters\n-+\n(.*?)(?=\n\n\w[\w ]*\n-+\n|\Z)", inspect.getdoc(definition) or "", re.DOTALL
    )
    entries = re.finditer(r"^(\w[\w, ]*)(?:\n {4}.*)+", "\n".join(sections), re.MULTILINE)
    return {name: entry[0] for entry in entries for name in entry[1].split(", ")}


def _spelt_out(function: Callable[..., Any], defaults: Mapping[str, Any]) -> tuple[inspect.Signature, list[str]]:
    signature = inspect.signature(function)
    named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    descriptions = []
    if len(named) < len(signature.parameters):
        (shared,) = get_args([*signature.parameters.values()][-1].annotation)
        own = described(function)
        for name, definition in dict(_declared(shared)).items():
            defined = inspect.signature(definition).parameters[name]
            named.append(defined.replace(kind=defined.KEYWORD_ONLY, default=defaults.get(name, defined.default)))
            if name not in own:
                descriptions.append(described(definition).get(name, name))
    return signature.replace(parameters=named), list(dict.fromkeys(descriptions))


def _declared(options: type) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Each key of a TypedDict, with the function or dataclass that defines it."""
    inherited = dict(pair for base in getattr(options, "__orig_bases__", ()) for pair in _declared(base))
    for name in getattr(options, "__annotations__", ()):
        yield name, inherited.get(name) or _definitions[options]
