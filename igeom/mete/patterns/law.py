"""A predicted distribution of one number, with SciPy's method names."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.arrays import as_float64, common_shape, is_traced, show
from igeom.core.batches import Rows, WithReport, over_rows, raise_for
from igeom.core.draws import MAX_DRAWS, sample_shape, split_key
from igeom.core.errors import DomainError, Status, UsageError, require
from igeom.core.rules import quote
from igeom.numerics import sampling
from igeom.numerics.batching import map_rows

MAX_RANKS = 10**8
_ROW_SIZE = 64


def each(formula: Callable[..., Array], subject: Any, needs: str, **values: Any) -> Array:
    """formula(subject, *values) on single numbers, broadcast. A NaN raises with what it `needs`."""
    given = {name: as_float64(value, name) for name, value in values.items()}
    arguments = Rows((subject, *given.values()), 0)
    common_shape("the fit and its arguments", *arguments.batch_shapes())
    found, status = over_rows(_on_numbers, arguments, row_size=_ROW_SIZE, formula=formula)
    if not is_traced((found, status)):
        raise_for(status, lambda i: quote(given, status.shape, i) or "The fit", lambda _: needs)
    return found.report * found.result


def _on_numbers(arguments: Any, formula: Callable[..., Array]) -> tuple[WithReport, Array]:
    """The value is a report, since it may be infinite, as a log-probability is."""
    value = formula(*arguments)
    known = ~jnp.isnan(jnp.array([value, *jax.tree.leaves(arguments)])).any()
    return WithReport(jnp.ones(()), value), require(known, Status.OUTSIDE_DOMAIN)


class Law(eqx.Module):
    """Arguments broadcast with a batch of fits. Methods with an underscore handle one number."""

    count: Array  # how many values a community holds: its species, individuals or quadrats

    @abstractmethod
    def _ends(self) -> tuple[Any, Any]: ...

    @abstractmethod
    def _log_density(self, x: Array) -> Array: ...

    @abstractmethod
    def _cdf(self, x: Array) -> Array: ...

    @abstractmethod
    def _ppf(self, q: Array) -> Array: ...

    @abstractmethod
    def _mean(self) -> Array: ...

    def _draw(self, key: Array, count: int) -> Array:
        return map_rows(self._ppf, (sampling.uniform(key, count),), (count,), _ROW_SIZE)

    def _supports(self, x: Array) -> Array:
        return (self._ends()[0] <= x) & (x <= self._ends()[1]) & jnp.isfinite(x)

    def _logpdf(self, x: Any) -> Array:
        return each(_log_density, self, "it must be a number.", x=x)

    def cdf(self, x: Any) -> Array:
        return each(_cdf, self, "it must be a number.", x=x)

    def ppf(self, q: Any) -> Array:
        """The quantile: the least x with cdf(x) >= q."""
        return each(_ppf, self, "a probability lies between 0 and 1.", q=q)

    def mean(self) -> Array:
        return each(type(self)._mean, self, "it has no mean.")

    def rank(self, ranks: Any = None) -> Array:
        """The value at each rank, largest first: the quantile at 1 - (rank - 1/2) / count."""
        if ranks is None:
            if is_traced(self) or self.count.ndim or self.count > MAX_RANKS:
                raise UsageError(
                    f"Give the ranks: the default is for one fit of up to {MAX_RANKS:.0e}."
                )
            ranks = np.arange(1, round(float(self.count)) + 1)
        return each(_rank, self, "a rank lies between 1 and the number ranked.", rank=ranks)

    def rvs(self, key: Array, size: int | tuple[int, ...] = ()) -> Array:
        """Independent draws, of shape (*size, *batch)."""
        size, batch = (
            sample_shape(size),
            common_shape("the fit", *(a.shape for a in jax.tree.leaves(self))),
        )
        if math.prod(size + batch) > MAX_DRAWS:
            raise DomainError(f"A sample is limited to {MAX_DRAWS:.0e} numbers. Draw it in parts.")
        keys, generator = split_key(key, batch)
        rows, count = (Rows(self, 0), Rows(keys, 1)), math.prod(size)
        draws, _ = over_rows(
            _draws, *rows, row_size=max(count, 1), count=count, generator=generator
        )
        return jnp.moveaxis(draws, -1, 0).reshape(size + batch)

    def log_likelihood(self, data: Any) -> Array:
        """Of independent observations, along the first axis."""
        return jnp.atleast_1d(self._logpdf(data)).sum(axis=0)

    def __repr__(self) -> str:
        low, high = (show(jnp.asarray(end), 6) for end in self._ends())
        return f"<{type(self).__name__} distribution, from {low} to {high}>"


class Continuous(Law):
    def logpdf(self, x: Any) -> Array:
        return self._logpdf(x)

    def pdf(self, x: Any) -> Array:
        return jnp.exp(self._logpdf(x))


class Discrete(Law):
    def logpmf(self, n: Any) -> Array:
        return self._logpdf(n)

    def pmf(self, n: Any) -> Array:
        return jnp.exp(self._logpdf(n))

    def _supports(self, x: Array) -> Array:
        return super()._supports(x) & (x == jnp.floor(x))

    def _ppf(self, q: Array) -> Array:
        def narrow(_: int, bracket: Array) -> Array:
            middle = jnp.floor(bracket.mean() + 0.5)
            enough = self._cdf(middle) >= q * (1 - 1e-14)
            return jnp.where(enough, bracket.at[1].set(middle), bracket.at[0].set(middle))

        low, high = lax.stop_gradient(self._ends())
        return lax.fori_loop(0, 54, narrow, jnp.array([low - 1, jnp.minimum(high, 9e15)]))[1]


def _log_density(law: Law, x: Array) -> Array:
    inside = law._supports(x)
    return jnp.where(inside, law._log_density(jnp.where(inside, x, law._ends()[0])), -jnp.inf)


def _cdf(law: Law, x: Array) -> Array:
    low, high = law._ends()
    between = law._cdf(jnp.where((low <= x) & (x < high), x, low))
    return jnp.where(x < low, 0, jnp.where(x >= high, 1, jnp.clip(between, 0, 1)))


def _ppf(law: Law, q: Array) -> Array:
    low, high = law._ends()
    x = jnp.where(q == 0, low, jnp.where(q == 1, high, jnp.clip(law._ppf(q), low, high)))
    return x * jnp.where((q >= 0) & (q <= 1), 1, jnp.nan)


def _rank(law: Law, rank: Array) -> Array:
    return _ppf(law, jnp.where(rank >= 1, 1 - (rank - 0.5) / law.count, jnp.nan))


def _draws(law: Law, key: Array, count: int, generator: Any) -> tuple[Array, Array]:
    known = ~jnp.isnan(jnp.array(jax.tree.leaves(law))).any()
    draws = law._draw(jax.random.wrap_key_data(key, impl=generator), count)
    return draws, require(known, Status.NOT_FINITE)
