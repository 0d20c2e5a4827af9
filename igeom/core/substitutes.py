"""Sounder forms of JAX's functions, put in their place inside a user's formula.

They only gain digits. A formula in which nothing is recognised is still measured by its reruns.
"""

from collections.abc import Callable
from functools import cache, partial
from math import factorial, pi
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import betaln

from igeom import special
from igeom.numerics.gamma import log_gamma
from igeom.numerics.special import polynomial

Function = Callable[..., Array]


def _with_slope(function: Function, slope: Function) -> Function:
    """`function` with its derivative given by `slope`."""
    mended = jax.custom_jvp(lambda x: function(x))
    mended.defjvp(lambda x, dx: (mended(*x), slope(*x) * dx[0]))
    return mended


# JAX's second derivative of log x squares x, and past 1e154 is finite but wrong.
_reciprocal = jax.custom_jvp(lambda x: 1 / x)
_reciprocal.defjvps(lambda dx, reciprocal, x: -reciprocal * (reciprocal * dx))
_log = _with_slope(jnp.log, _reciprocal)
_log1p = _with_slope(  # JAX 0.10's log1p is 80 ulps out near -0.4
    lambda x: jnp.where(jnp.abs(x) < 0.25, jnp.log1p(x), jnp.log(1 + x)),
    lambda x: _reciprocal(1 + x),
)
# JAX takes these slopes from the value, as in 1 - tanh^2, which cancels in the tails.
_expm1 = _with_slope(jnp.expm1, jnp.exp)
_logistic: Function = _with_slope(jax.lax.logistic, lambda x: _logistic(x) * _logistic(-x))
_tanh = _with_slope(jnp.tanh, lambda x: 4 * _logistic(2 * x) * _logistic(-2 * x))


@jax.custom_jvp
def quotient(a: Array, b: Array) -> Array:
    """JAX's slope of a / b divides by b^2, which leaves the range of floats long before b does."""
    return a / b


@quotient.defjvp
def _quotient_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Any:
    q, inverse = quotient(*primals), _reciprocal(primals[1])
    return q, inverse * tangents[0] - q * (inverse * tangents[1])


def _sinc(x: Array) -> Array:
    near, angle = jnp.abs(x) < 0.25, pi * x
    series = [(-1) ** k / factorial(2 * k + 1) for k in range(14)]
    far = jnp.where(near, 1, angle)
    return jnp.where(near, polynomial(series, jnp.where(near, angle, 0) ** 2), jnp.sin(far) / far)


# By the name of a primitive, or of one of JAX's own functions.
SUBSTITUTES: dict[str, Function] = {
    "log": _log,
    "log1p": _log1p,
    "expm1": _expm1,
    "logistic": _logistic,
    "tanh": _tanh,
    "sinc": _sinc,
    "lgamma": log_gamma,
    "_betaln": special.log_beta,
    "logaddexp": special.log_add_exp,
    "_logaddexp": special.log_add_exp,
    "log_ndtr": special.log_ndtr,
    "igamma": lambda a, x: jnp.exp(special.log_gammainc(a, x)),
    "igammac": lambda a, x: jnp.exp(special.log_gammaincc(a, x)),
    "bessel_i0e": special.i0e,
    "bessel_i1e": special.i1e,
}
# Functions of which the logarithm is the sounder thing to compute.
LOGARITHMS: dict[str, Function] = {
    "i0": special.log_i0,
    "i0_impl": special.log_i0,
    "gamma_real": log_gamma,
    "cosh": special.log_cosh,
    "ndtr": special.log_ndtr,
    "igamma": special.log_gammainc,
    "igammac": special.log_gammaincc,
}


@cache
def inlined_betaln() -> list[str]:
    """JAX 0.10 leaves no name on betaln, but its long run of operations is unique."""
    return [equation.primitive.name for equation in jax.make_jaxpr(betaln)(1.0, 1.0).eqns]


class Origin(NamedTuple):
    """The operation that made a value."""

    name: str
    operands: list[Any]
    params: dict[str, Any]


def logarithm(value: Any, origin_of: Callable[[Any], Origin | None]) -> Callable[[], Array] | None:
    """A way to log(value) without forming it, if it is made of sums and products of exponentials.

    So log(1 + exp(x)) becomes softplus(x), which neither overflows nor absorbs a small term.
    """
    if not isinstance(value, jax.core.Tracer):
        return partial(jnp.log, value) if np.all(np.asarray(value) > 0) else None
    if (origin := origin_of(value)) is None:
        return None
    name, operands, params = origin
    if name == "exp":
        return lambda: operands[0]
    if name in LOGARITHMS:
        return partial(LOGARITHMS[name], *operands)
    if name == "mul" and (x := _i0_argument(operands, origin_of)) is not None:
        return partial(special.log_i0, x)
    combine: Any = {
        "abs": lambda a: a,
        "convert_element_type": lambda a: a,
        "add": special.log_add_exp,
        "mul": jnp.add,
        "div": jnp.subtract,
        "reduce_sum": partial(special.logsumexp, axis=params.get("axes")),
    }.get(name)
    parts: list[Any] = [logarithm(a, origin_of) for a in operands] if combine else [None]
    return (lambda: combine(*(part() for part in parts))) if all(parts) else None


def _i0_argument(factors: list[Any], origin_of: Callable[[Any], Origin | None]) -> Any:
    """x, if the factors are exp(|x|) and i0e(x): JAX 0.10's i0."""
    growth, scaled = map(origin_of, factors)
    if not (growth and scaled and (growth.name, scaled.name) == ("exp", "bessel_i0e")):
        return None
    size = origin_of(growth.operands[0])
    matched = size and size.name == "abs" and size.operands[0] is scaled.operands[0]
    return scaled.operands[0] if matched else None
