"""Families of outcomes and counts."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln, logit

from igeom.core.parameters import POSITIVE, PROBABILITY
from igeom.core.parts import Parameter
from igeom.core.spaces import Space
from igeom.families.catalogue.entry import Entry, is_count, setting, size, sums_to_one, supported
from igeom.families.catalogue.moments import mean_of
from igeom.families.catalogue.spaces import PoissonLine, Sphere, WaitingLine
from igeom.numerics import sampling
from igeom.numerics.gamma import log_rising
from igeom.numerics.linalg import TINY
from igeom.numerics.special import log_log_series, log_one_minus_exp, log_sum_exp, softplus
from igeom.special import log_zeta

TRIALS = Parameter(lambda n: is_count(n, 1) & (n <= 1e13), "a whole number from 1 to 1e13")


class Count(Entry):
    """One whole number, which is its own statistic."""

    least: ClassVar[int] = 0

    @property
    def most(self) -> Any:
        return jnp.inf

    def log_ways(self, n: Array) -> Array:
        """log q, continued between the whole numbers."""
        return jnp.zeros(())

    def statistics(self, observation: Array) -> Array:
        return observation[None]

    def log_base(self, observation: Array) -> Array:
        inside = is_count(observation, self.least) & (observation <= self.most)
        return supported(inside, self.log_ways(observation))

    def mean_log_base(self, theta: Array) -> Array:
        return self.expected(self.log_ways, theta)

    def expected(self, f: Callable[[Array], Array], theta: Array) -> Array:
        mean = jax.grad(self.potential)(theta)[0]
        return mean_of(f, lambda n: self.log_ways(n) + theta[0] * n, mean, self.least, self.most)


class Trials(Count):
    """The successes in n trials; theta is the log-odds."""

    interior, guess_is_exact = (0,), True
    everyday = {"p": PROBABILITY}

    @property
    def trials(self) -> Any:
        return 1.0

    def potential(self, x: Array) -> Array:
        return self.trials * softplus(x[0])

    def guess(self, y: Array) -> Array:
        return jnp.log(y / (self.trials - y))

    @property
    def closed_form(self) -> Space:
        return Sphere(self.trials, 2)

    @property
    def most(self) -> Any:
        return self.trials

    def log_ways(self, n: Array) -> Array:
        return _log_arrangements(jnp.array([n, self.trials - n]))

    def from_everyday(self, p: Array) -> Array:
        return logit(p)[None]

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"p": jax.nn.sigmoid(theta[0])}


class Bernoulli(Trials):
    def draw(self, key: Array, x: Array, count: int) -> Array:
        return sampling.uniform(key, count) < jax.nn.sigmoid(x)


class Binomial(Trials):
    n: Array = setting(TRIALS)

    @property
    def trials(self) -> Array:
        return self.n

    def draw(self, key: Array, x: Array, count: int) -> Array:
        p, q = jax.nn.sigmoid(x[0]), jax.nn.sigmoid(-x[0])
        return sampling.binomial(key, jnp.full(count, self.n), p, q)


class Outcomes(Entry):
    """k outcomes. The statistics count all but the last, and theta_i = log(p_i / p_last)."""

    k: int = size(2, 5000)
    guess_is_exact = unique_geodesics = keeps_digits = True

    @property
    def trials(self) -> Any:
        return 1.0

    @property
    def start(self) -> Array:
        return jnp.zeros(self.k - 1)

    @property
    def everyday(self) -> dict[str, Parameter]:
        def holds(probs: Array) -> Array:
            return (probs > 0) & sums_to_one(probs)

        return {"probs": Parameter(holds, "positive, with a sum of 1", (self.k,))}

    def potential(self, x: Array) -> Array:
        return self.trials * log_sum_exp(jnp.append(x, 0))

    def guess(self, y: Array) -> Array:
        return jnp.log(y / (self.trials - y.sum()))

    @property
    def closed_form(self) -> Space:
        return Sphere(self.trials, self.k)

    def whitener(self, x: Array) -> Array:
        """The inverse covariance is diag(1 / count) + 1 / last count."""
        log_p = jax.nn.log_softmax(jnp.append(x, 0))
        rows, columns = jnp.arange(self.k)[:, None], jnp.arange(self.k - 1)
        sizes = jnp.exp(-log_p / 2) / jnp.sqrt(self.trials)
        return jnp.where((rows == columns) | (rows == self.k - 1), sizes[:, None], 0)

    def reaches(self, y: Array) -> Array:
        return jnp.all(y > 0) & (y.sum() < self.trials)

    def from_everyday(self, probs: Array) -> Array:
        return jnp.log(probs[:-1] / probs[-1])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"probs": jax.nn.softmax(jnp.append(theta, 0))}


class Categorical(Outcomes):
    """An observation is one of 0 .. k - 1."""

    def statistics(self, observation: Array) -> Array:
        return (observation == jnp.arange(self.k - 1)).astype(float)

    def mean_statistics(self, data: Array, shares: Array) -> Array:
        totals = jnp.zeros(self.k).at[data.astype(int)].add(shares, mode="clip")
        return totals[:-1] / totals.sum()

    def log_base(self, observation: Array) -> Array:
        return supported(is_count(observation) & (observation < self.k))

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return sampling.choose(key, jnp.append(x, 0), count)


class Multinomial(Outcomes):
    """An observation is k counts that add up to n."""

    n: Array = setting(TRIALS)

    @property
    def trials(self) -> Array:
        return self.n

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.k,)

    def statistics(self, observation: Array) -> Array:
        return observation[:-1]

    def log_base(self, observation: Array) -> Array:
        ways = _log_arrangements(observation)
        return supported(is_count(observation) & (observation.sum() == self.n), ways)

    def mean_log_base(self, theta: Array) -> Array:
        """log n! less the mean log factorial of each count, which is binomial."""
        log_p, each = jax.nn.log_softmax(jnp.append(theta, 0)), Binomial(self.n)
        odds = log_p - log_one_minus_exp(jnp.minimum(log_p, -TINY))
        factorials = jax.vmap(partial(each.expected, lambda n: gammaln(n + 1)))(odds[:, None])
        return gammaln(self.n + 1) - factorials.sum()

    def draw(self, key: Array, x: Array, count: int) -> Array:
        def take(left: Array, outcome: tuple[Array, Array]) -> tuple[Array, Array]:
            key, odds = outcome
            taken = sampling.binomial(key, left, jax.nn.sigmoid(odds), jax.nn.sigmoid(-odds))
            return left - taken, taken

        odds = x - jax.lax.cumlogsumexp(
            jnp.append(x[1:], 0), reverse=True
        )  # against the later ones
        keys = jax.random.split(key, len(x))
        last, counts = jax.lax.scan(take, jnp.full(count, self.n), (keys, odds))
        return jnp.column_stack([counts.T, last])


class Poisson(Count):
    interior, guess_is_exact = (0,), True
    everyday = {"rate": POSITIVE}

    def potential(self, x: Array) -> Array:
        return jnp.exp(x[0])

    def guess(self, y: Array) -> Array:
        return jnp.log(y)

    @property
    def closed_form(self) -> Space:
        return PoissonLine()

    def log_ways(self, n: Array) -> Array:
        return -gammaln(n + 1)

    def from_everyday(self, rate: Array) -> Array:
        return jnp.log(rate)[None]

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"rate": jnp.exp(theta[0])}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return sampling.poisson(key, jnp.full(count, jnp.exp(x[0])))


class Waiting(Count):
    """Waiting for successes of probability p; theta = log(1 - p)."""

    interior, bounds = (-1,), (None, 0)
    everyday = {"p": PROBABILITY}

    def from_everyday(self, p: Array) -> Array:
        return jnp.log1p(-p)[None]

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"p": -jnp.expm1(theta[0])}


class Geometric(Waiting):
    """The trials up to the first success: 1, 2, ..."""

    least = 1

    def potential(self, x: Array) -> Array:
        return x[0] - log_one_minus_exp(x[0])

    def guess(self, y: Array) -> Array:
        return -jnp.log1p(1 / (y - 1))

    @property
    def closed_form(self) -> Space:
        return WaitingLine(1.0, least=1.0)

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return 1 + jnp.floor(jnp.log(sampling.uniform(key, count)) / x)


class NegativeBinomial(Waiting):
    """The failures before success number r, which need not be whole."""

    r: Array = setting(POSITIVE)

    def potential(self, x: Array) -> Array:
        return -self.r * log_one_minus_exp(x[0])

    def guess(self, y: Array) -> Array:
        return -jnp.log1p(self.r / y)

    @property
    def closed_form(self) -> Space:
        return WaitingLine(self.r, least=0.0)

    def log_ways(self, n: Array) -> Array:
        return _log_arrangements(jnp.array([n, self.r - 1]))

    def draw(self, key: Array, x: Array, count: int) -> Array:
        rate_key, count_key = jax.random.split(key)
        rates = jax.random.gamma(rate_key, self.r, (count,)) / jnp.expm1(-x)
        return sampling.poisson(count_key, rates)


class LogSeries(Count):
    """P(n) is proportional to p^n / n, for n = 1, 2, ..."""

    interior, bounds, least = (-1,), (None, 0), 1
    everyday = {"p": PROBABILITY}

    def potential(self, x: Array) -> Array:
        return x[0] + log_log_series(-x[0])

    def guess(self, y: Array) -> Array:
        return -jnp.log1p(1 / ((y - 1) * (2 + jnp.log(y))))

    def log_ways(self, n: Array) -> Array:
        return -jnp.log(n)

    def from_everyday(self, p: Array) -> Array:
        return jnp.log(p)[None]

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"p": jnp.exp(theta[0])}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return sampling.log_series(key, x[0], count)


class Zipf(Entry):
    """P(n) is proportional to n^-exponent, for n = 1, 2, ... t = log n."""

    interior, bounds = (-2,), (None, -1)
    everyday = {"exponent": Parameter(lambda s: (s > 1) & (s < jnp.inf), "finite and above 1")}

    def potential(self, x: Array) -> Array:
        return log_zeta(-x[0])

    def guess(self, y: Array) -> Array:
        return -1 - jnp.log2(1 + jnp.log(2) / y)

    def reaches(self, y: Array) -> Array:
        return y[0] > 0

    def statistics(self, observation: Array) -> Array:
        return jnp.log(observation)[None]

    def log_base(self, observation: Array) -> Array:
        return supported(is_count(observation, 1))

    def from_everyday(self, exponent: Array) -> Array:
        return -exponent[None]

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"exponent": -theta[0]}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return sampling.zipf(key, -x[0], count)


def _log_arrangements(counts: Array) -> Array:
    """log(n! / (k1! k2! ...)), where n is the sum. The largest factorial is cancelled exactly."""
    others = jnp.where(jnp.arange(len(counts)) == jnp.argmax(counts), 0, counts)
    return log_rising(counts.max() + 1, others.sum()) - gammaln(others + 1).sum()
