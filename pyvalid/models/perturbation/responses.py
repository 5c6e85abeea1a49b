"""Response shapes: the factor D by which a dose p, from 0 to 1, multiplies a gene's mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import signature

from pyvalid.models.basics.trend import AnyArray
from pyvalid.models.perturbation import PAPER_RESPONSES as PAPER_RESPONSES
from pyvalid.support.errors import InputError, some
from pyvalid.support.options import public

type Shape = Callable[..., AnyArray]

_STEEPNESS = 50


@dataclass(frozen=True)
class Response:
    name: str
    shape: Shape
    parameters: tuple[str, ...]
    positions: tuple[str, ...]
    """The parameters that are places on the dose axis."""


RESPONSES: dict[str, Response] = {}


@public()
def response(*, positions: Sequence[str] = ()) -> Callable[[Shape], Shape]:
    """Register ``shape(p, beta, ...)`` under its own name. It must be positive, and take NumPy and JAX arrays.

    ``beta`` is the relative change at full effect. Arguments named in ``positions`` are Uniform(0, 1) in the prior,
    and the others standard Normal.

    Parameters
    ----------
    positions
        The names of the shape's arguments that are places on the dose axis.

    Returns
    -------
    Callable
        A decorator, which leaves the shape as it is.
    """

    def register(shape: Shape) -> Shape:
        names = tuple(signature(shape).parameters)[1:]
        if names[:1] not in [(), ("beta",)] or {"freq", "dispersion"} & {*names} or not {*positions} <= {*names[1:]}:
            raise InputError(
                f"The response {shape.__name__} takes {some(names, 20)}. After the dose must come beta, then its "
                "positions and any other parameters, none of them called freq or dispersion."
            )
        RESPONSES[shape.__name__] = Response(shape.__name__, shape, names, tuple(positions))
        return shape

    return register


def find_response(name: str) -> Response:
    if name not in RESPONSES:
        raise InputError(f"There is no response called {name!r}. The responses are: {', '.join(RESPONSES)}.")
    return RESPONSES[name]


@response()
def nothing(p: AnyArray) -> AnyArray:
    return p.__array_namespace__().ones_like(p)


@response()
def linear(p: AnyArray, beta: AnyArray) -> AnyArray:
    return 1 + beta * p


@response()
def exponential(p: AnyArray, beta: AnyArray) -> AnyArray:
    xp = p.__array_namespace__()
    return xp.exp(p * xp.log1p(beta))


@response(positions=["gamma"])
def switch(p: AnyArray, beta: AnyArray, gamma: AnyArray) -> AnyArray:
    return 1 + beta / (1 + p.__array_namespace__().exp(_STEEPNESS * (gamma - p)))


@response()
def spline(p: AnyArray, beta: AnyArray, bend_1: AnyArray, bend_2: AnyArray, bend_3: AnyArray) -> AnyArray:
    """log D is a cubic spline with a knot at 1/2. The bends weigh its three B-splines that vanish at both ends."""
    xp = p.__array_namespace__()
    low, high = xp.maximum(1 - 2 * p, 0) ** 3, xp.maximum(2 * p - 1, 0) ** 3
    first, last = 2 * ((1 - p) ** 3 - low), 2 * (p**3 - high)
    middle = 1 - low - first - last - high
    return xp.exp(p * xp.log1p(beta) + bend_1 * first + bend_2 * middle + bend_3 * last)
