"""Derivatives of high order, by arithmetic on truncated Taylor series.

Nested autodiff grows about fourfold with each order; this grows like a low power of it.
Products are taken term by term. Every other smooth operation y = f(x) follows from its own
autodiff rule and Euler's identity: with E multiplying each term by its degree, E y = f'(x) E x.
These are rules for the interpreter in programs.py. JAX's own Taylor mode follows one direction at a
time, and knows few special functions.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics import programs

_LINEAR = """abs add add_any broadcast_in_dim clamp complex concatenate conj convert_element_type
    copy cumsum dynamic_slice dynamic_update_slice floor gather imag max min neg
    optimization_barrier pad real reduce_max reduce_min reduce_sum reshape rev round scatter
    scatter-add select_n sign slice split squeeze stack stop_gradient sub transpose unstack"""
_SMOOTH = """acosh asin asinh atan atanh cos cosh custom_jvp_call digamma erf erfc exp exp2 expm1
    integer_pow lgamma log log1p logistic polygamma pow rsqrt sin sinh sqrt square tan tanh"""


class UnsupportedError(Exception):
    """The function uses an operation, such as a loop, that has no rule here."""


class Series(NamedTuple):
    """An array-valued polynomial: `terms[m]` multiplies monomial m, and monomial 0 is 1."""

    terms: Array


def product_count(variables: int, order: int) -> int:
    """The multiplications in one product of two series."""
    return math.comb(order + 2 * variables, order)


class Algebra:
    """Polynomials in some variables, cut off above a total degree."""

    def __init__(self, variables: int, order: int) -> None:
        self.variables, self.order = variables, order
        by_degree = [
            list(combinations_with_replacement(range(variables), k)) for k in range(order + 1)
        ]
        self.monomials = [monomial for group in by_degree for monomial in group]
        self.index = {monomial: i for i, monomial in enumerate(self.monomials)}
        self.degrees = np.array([len(monomial) for monomial in self.monomials])
        self.products = np.array([
            (self.index[a], self.index[b], self.index[tuple(sorted(a + b))])
            for a in self.monomials
            for group in by_degree[: order - len(a) + 1]
            for b in group
        ]).T  # fmt: skip

    def variable(self, x: Array) -> Array:
        """The terms of x + h."""
        higher = jnp.zeros((len(self.monomials) - 1 - self.variables, self.variables))
        return jnp.concatenate([x[None], jnp.eye(self.variables), higher])

    def compose(self, f: Callable[[Array], Array], terms: Array) -> Array:
        """The terms of f of a series."""
        (result,) = self._apply(f, [Series(terms)], self.order)
        if isinstance(result, Series):
            return result.terms
        return jnp.zeros((len(self.monomials), *result.shape)).at[0].set(result)

    def derivative(self, terms: Array) -> Array:
        """The derivative of the highest order, with its axes first."""
        top = np.array([m for m in self.monomials if len(m) == self.order])
        repeats = [math.prod(map(math.factorial, np.bincount(m))) for m in top]
        shape = (self.variables,) * self.order
        every = np.sort(np.indices(shape, dtype=np.int16).reshape(self.order, -1), axis=0)
        which = np.searchsorted(
            np.ravel_multi_index(tuple(top.T), shape), np.ravel_multi_index(tuple(every), shape)
        )
        return _scaled(np.array(repeats, dtype=float), terms[-len(top) :])[which.reshape(shape)]

    def _apply(self, f: Callable[..., Any], inputs: list[Any], order: int) -> list[Any]:
        """f of series and plain arrays, right up to `order`."""
        traced = jax.make_jaxpr(f)(*map(_constant, inputs))
        return self._evaluate(traced, inputs, order)

    def _evaluate(self, traced: Any, inputs: list[Any], order: int) -> list[Any]:
        return programs.run(traced, inputs, partial(self._operate, order=order))

    def _operate(self, equation: Any, inputs: list[Any], order: int) -> list[Any]:
        name = equation.primitive.name
        series = [x for x in inputs if isinstance(x, Series)]

        def f(*varying: Array) -> list[Array]:
            rest = iter(varying)
            operands = [next(rest) if isinstance(x, Series) else x for x in inputs]
            return programs.apply(equation, operands)

        if name == "jit" and series:
            return self._evaluate(equation.params["jaxpr"], inputs, order)
        inexact = any(jnp.issubdtype(out.aval.dtype, jnp.inexact) for out in equation.outvars)
        if not (series and inexact):
            return f(*map(_constant, series))
        if name == "div" and isinstance(inputs[1], Series):
            return self._apply(lambda a, b: a * lax.integer_pow(b, -1), inputs, order)
        if name in ("mul", "dot_general") and len(series) == 2:
            left, right, target = self.products
            (pairs,) = jax.vmap(f)(series[0].terms[left], series[1].terms[right])
            return [Series(jax.ops.segment_sum(pairs, target, len(self.monomials)))]
        if name in ("abs", "sign") and jnp.iscomplexobj(series[0].terms):
            raise UnsupportedError(f"complex {name}")
        if name in ("mul", "dot_general", "div", *_LINEAR.split()):
            return self._first_order(f, series)
        if name in _SMOOTH.split():
            return self._first_order(f, series) if order <= 1 else self._by_euler(f, series, order)
        raise UnsupportedError(name)

    def _first_order(self, f: Callable[..., list[Array]], series: list[Series]) -> list[Any]:
        constants = [x.terms[0] for x in series]
        values, changes = jax.vmap(lambda *h: jax.jvp(f, constants, list(h)), out_axes=(None, 0))(
            *(x.terms[1:] for x in series)
        )
        return [_join(value, change) for value, change in zip(values, changes, strict=True)]

    def _by_euler(
        self, f: Callable[..., list[Array]], series: list[Series], order: int
    ) -> list[Any]:
        count = len(series)
        raised = [Series(_scaled(self.degrees, x.terms)) for x in series]

        def tangent(*both: Array) -> list[Array]:
            return jax.jvp(f, both[:count], both[count:])[1]

        values, results = (
            f(*map(_constant, series)),
            self._apply(tangent, series + raised, order - 1),
        )
        return [
            _join(value, _scaled(1 / self.degrees[1:], y.terms[1:]))
            if isinstance(y, Series)
            else value
            for value, y in zip(values, results, strict=True)
        ]


def _constant(x: Any) -> Array:
    return x.terms[0] if isinstance(x, Series) else x


def _join(constant: Array, higher: Array) -> Any:
    if not jnp.issubdtype(constant.dtype, jnp.inexact):
        return constant
    return Series(jnp.concatenate([jnp.asarray(constant)[None], higher]))


def _scaled(factors: np.ndarray, terms: Array) -> Array:
    return terms * factors.reshape(-1, *(1,) * (terms.ndim - 1))
