"""Running a user's function with the known faults of autodiff mended.

JAX's special functions are replaced by ones whose derivatives keep their digits. Where `abs`, `max`
or `min` meets a tie, all of them take the branch that lies to one side of it; JAX would mix the
branches, and give wrong derivatives of a function that is smooth.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Literal
from jax.scipy.special import betaln

from igeom.numerics.bessel import log_bessel
from igeom.numerics.gamma import log_beta, log_gamma
from igeom.numerics.linalg import irregular
from igeom.numerics.special import softplus

Function = Callable[..., Array]
Side = Callable[[Array], Array]  # from the gap a - b to whether a counts as the larger


def mended(function: Function, x: Array) -> Array:
    """function(x)."""
    traced = jax.make_jaxpr(lambda x: jnp.asarray(function(x)))(x)

    def gaps_at(x: Array) -> list[Array]:
        gaps: list[Array] = []

        def record(gap: Array) -> Array:
            gaps.append(gap)
            return gap >= 0

        _evaluate(traced, [x], [True], record)
        return gaps

    at = jax.lax.stop_gradient(x)
    slopes = iter(jax.jvp(gaps_at, (at,), (irregular(len(x)),))[1] if _has_ties(traced) else ())
    return _evaluate(traced, [x], [True], lambda gap: jnp.where(gap == 0, next(slopes), gap) >= 0)[
        0
    ]


def _evaluate(traced: Any, inputs: list[Any], varies: list[bool], side: Side) -> list[Any]:
    """The results of a program. Only operations on something that `varies` with x are changed."""
    program = traced.jaxpr
    values = dict(zip(program.constvars, traced.consts, strict=True))
    values |= zip(program.invars, inputs, strict=True)
    varying = {id(name) for name, flag in zip(program.invars, varies, strict=True) if flag}
    labels, at = [_label(equation) for equation in program.eqns], 0

    def read(name: Any) -> Any:
        return name.val if isinstance(name, Literal) else values[name]

    while at < len(labels):
        equation, length = program.eqns[at], 1
        operands = [read(name) for name in equation.invars]
        flags = [id(name) in varying for name in equation.invars]
        real = any(flags) and all(out.aval.dtype == float for out in equation.outvars)
        if real and labels[at : at + len(_inlined_betaln())] == _inlined_betaln():
            length, results = len(_inlined_betaln()), [log_beta(*operands)]
        elif real and labels[at] in _SUBSTITUTES:
            results = [_SUBSTITUTES[labels[at]](*operands)]
        elif real and labels[at] in _BRANCHING:
            results = [_BRANCHING[labels[at]](side, *operands)]
        elif any(flags) and equation.primitive.name == "jit":
            results = _evaluate(equation.params["jaxpr"], operands, flags, side)
        else:
            primitive = equation.primitive
            result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
            results = result if primitive.multiple_results else [result]
        at += length
        outputs = program.eqns[at - 1].outvars
        values |= zip(outputs, results, strict=True)
        varying |= set(map(id, outputs)) if any(flags) else set()
    return [read(name) for name in program.outvars]


def _label(equation: Any) -> str:
    """The name of a primitive, or of one of JAX's own functions."""
    inner = equation.params.get("jaxpr", equation.params.get("call_jaxpr"))
    source = getattr(inner, "jaxpr", inner).debug_info if inner else None
    if source and "jax/_src" in (source.func_filename or "").replace("\\", "/"):
        return source.func_name
    return equation.primitive.name


def _has_ties(traced: Any) -> bool:
    return any(
        equation.primitive.name in _BRANCHING
        or (equation.primitive.name == "jit" and _has_ties(equation.params["jaxpr"]))
        for equation in traced.jaxpr.eqns
    )


@cache
def _inlined_betaln() -> list[str]:
    """Some releases of JAX leave no name on betaln, but its long run of operations is unique."""
    return [_label(equation) for equation in jax.make_jaxpr(betaln)(1.0, 1.0).eqns]


def _log_add_exp(a: Array, b: Array) -> Array:
    larger, smaller = jnp.where(a > b, a, b), jnp.where(a > b, b, a)
    return larger + softplus(jnp.where(smaller == -jnp.inf, -jnp.inf, smaller - larger))


def _i0(x: Array) -> Array:
    return jnp.exp(log_bessel(0, x * x))


# JAX's second derivative of log x squares x, and past 1e154 is finite but wrong.
_reciprocal = jax.custom_jvp(lambda x: 1 / x)
_reciprocal.defjvps(lambda dx, reciprocal, x: -reciprocal * (reciprocal * dx))
_log, _log1p = jax.custom_jvp(lambda x: jnp.log(x)), jax.custom_jvp(lambda x: jnp.log1p(x))
_log.defjvp(lambda x, dx: (_log(*x), dx[0] * _reciprocal(x[0])))
_log1p.defjvp(lambda x, dx: (_log1p(*x), dx[0] * _reciprocal(1 + x[0])))

_SUBSTITUTES: dict[str, Function] = {
    "log": _log,
    "log1p": _log1p,
    "lgamma": log_gamma,
    "logaddexp": _log_add_exp,
    "i0": _i0,
    "i0_impl": _i0,
}
_BRANCHING: dict[str, Function] = {
    "abs": lambda side, a: jnp.where(side(a), a, -a),
    "max": lambda side, a, b: jnp.where(side(a - b) | jnp.isnan(a), a, b),
    "min": lambda side, a, b: jnp.where(side(a - b) | jnp.isnan(b), b, a),
}
