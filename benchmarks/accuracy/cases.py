"""The families that are judged, each with the range of its points.

A formula takes a namespace `m`, so that the same text runs in JAX and in mpmath.
"""

# ruff: noqa: E501  (the cases are a table)

from collections.abc import Callable
from functools import cache
from itertools import product
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
from jax.scipy import special

import igeom as ig

SHARED = "cos cosh exp expm1 log log1p sin sinh sqrt tanh".split()
JAX = SimpleNamespace(
    **{name: getattr(jnp, name) for name in SHARED},
    **{name: getattr(special, name) for name in "betaln erf erfc gamma gammaln i0 i0e".split()},
    log_ndtr=special.log_ndtr,
    ndtr=special.ndtr,
    gammainc=special.gammainc,
    zeta=lambda s: special.zeta(s, 1.0),
    sinc=jnp.sinc,
    relu=jax.nn.relu,
    softplus=jax.nn.softplus,
    max=jnp.maximum,
    min=jnp.minimum,
    logsumexp=lambda terms: special.logsumexp(jnp.array(terms)),
    logdet=lambda rows: jnp.linalg.slogdet(jnp.array(rows))[1],
    det=lambda rows: jnp.linalg.det(jnp.array(rows)),
    eigvalsh=lambda rows: jnp.linalg.eigvalsh(jnp.array(rows)),
    series=lambda term, count: jnp.sum(term(jnp.arange(1.0, count + 1))),
    loop=lambda term, count: jax.lax.fori_loop(1, count + 1, lambda k, s: s + term(k), 0.0),
)
MP = SimpleNamespace(
    **{name: getattr(mp, name) for name in [*SHARED, "erf", "erfc", "gamma", "zeta"]},
    betaln=lambda a, b: mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b),
    gammaln=mp.loggamma,
    i0=lambda x: mp.besseli(0, x),
    i0e=lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    log_ndtr=lambda x: mp.log(mp.ncdf(x)),
    ndtr=mp.ncdf,
    gammainc=lambda a, x: mp.gammainc(a, 0, x, regularized=True),
    sinc=mp.sincpi,
    relu=lambda x: max(x, 0),
    softplus=lambda x: mp.log1p(mp.exp(x)),
    max=max,
    min=min,
    logsumexp=lambda terms: mp.log(mp.fsum(map(mp.exp, terms))),
    logdet=lambda rows: mp.log(rows[0][0] * rows[1][1] - rows[0][1] ** 2),
    det=lambda rows: rows[0][0] * rows[1][1] - rows[0][1] ** 2,
    eigvalsh=lambda rows: list(mp.eigsy(mp.matrix(rows), eigvals_only=True)),
    series=lambda term, count: mp.fsum(term(mp.mpf(k)) for k in range(1, count + 1)),
    loop=lambda term, count: mp.fsum(term(mp.mpf(k)) for k in range(1, count + 1)),
)


class Case(NamedTuple):
    formula: Callable  # psi(theta), or H(A) if `by_entropy`
    draw: Callable  # (random, count) -> points in the formula's own argument
    make: Callable  # () -> the family
    by_entropy: bool = False
    digits: int = 200  # of mpmath: enough for third differences, and the smallest term


def up(low, high, shift=0.0):
    """Log-uniform, from `shift`."""
    return lambda random, n: shift + np.exp(random.uniform(np.log(low), np.log(high), n))


def down(low, high, shift=0.0):
    return lambda random, n: shift - up(low, high)(random, n)


def signed(low, high, zeros=0.04):
    """Either sign: half of them over the last two decades, and a few at the tie 0."""

    def draw(random, n):
        size = np.where(random.random(n) < 0.5, up(low, high)(random, n), up(high / 100, high)(random, n))  # fmt: skip
        return size * random.choice([-1, 1], n) * (random.random(n) > zeros)

    return draw


def each(*columns, ties=False):
    def draw(random, n):
        points = np.column_stack([column(random, n) for column in columns])
        if ties:
            points[::12] = points[::12, :1]
        return points

    return draw


def normals(farthest):
    def draw(random, n):
        sd, ratio = up(1e-6, 1e6)(random, n), signed(1e-3, 1)(random, n)
        return np.c_[ratio * up(1, farthest)(random, n) / sd, -0.5 / sd**2]

    return draw


def precisions(random, n):
    """theta of -(x, y) P (x, y) / 2, from round to nearly singular."""
    a, c = up(1e-4, 1e4)(random, (2, n))
    c = np.where(random.random(n) < 0.3, a * (1 + signed(1e-12, 0.1)(random, n)), c)
    near_one = random.choice([-1, 1], n) * (1 - up(1e-8, 1)(random, n))
    correlation = np.where(random.random(n) < 0.5, near_one, signed(1e-10, 0.9)(random, n))
    return np.c_[-a / 2, -correlation * np.sqrt(a * c), -c / 2]


def bivariate_normals(random, n):
    theta = precisions(random, n)
    mean = signed(1e-3, 1)(random, (n, 2)) * up(1, 1e8)(random, (n, 1)) / np.sqrt(-theta[:, ::2])
    first = -(theta[:, :2] * [2, 1] * mean).sum(axis=1), -(theta[:, 1:] * [1, 2] * mean).sum(axis=1)
    return np.column_stack([*first, theta])


def simplex(random, n):
    return np.clip(random.dirichlet([0.15] * 3, n), 1e-12, None)[:, :2] * (1 - 3e-12)


def precision(t):
    return [[-2 * t[0], -t[1]], [-t[1], -2 * t[2]]]


def psi(formula, draw, start, domain=None, digits=200):
    def make():
        return ig.from_log_partition(lambda t: formula(JAX, t), start, domain)

    return Case(formula, draw, make, False, digits)


def entropy(formula, draw, start, domain=None):
    return Case(formula, draw, lambda: ig.from_entropy(lambda A: formula(JAX, A), start, domain), True)  # fmt: skip


def entry(name, formula, draw, digits=200, **settings):
    return Case(formula, draw, lambda: ig.families.get(name, **settings), False, digits)


def normal(m, t):
    return -(t[0] ** 2) / (4 * t[1]) + m.log(-np.pi / t[1]) / 2


def gamma(m, t):
    return m.gammaln(t[0] + 1) - (t[0] + 1) * m.log(-t[1])


def dirichlet(m, t):
    return sum(m.gammaln(a + 1) for a in t) - m.gammaln(sum(a + 1 for a in t))


def bivariate_normal(m, t):
    (a, b), (_, c) = precision(t[2:])
    quadratic = (c * t[0] ** 2 - 2 * b * t[0] * t[1] + a * t[1] ** 2) / (a * c - b * b)
    return (quadratic - m.logdet(precision(t[2:]))) / 2 + mp.log(2 * mp.pi)


def wishart(m, t):
    half = t[0] + 1.5
    gammas = m.gammaln(half) + m.gammaln(half - 0.5) + mp.log(mp.pi) / 2
    return gammas - half * (m.logdet(precision(t[1:])) - mp.log(4))


@cache
def log_factorial(n):
    with mp.workdps(130):
        return mp.loggamma(n + 1)


def two_spins(m, t):
    return m.logsumexp([t[0] * a + t[1] * b + t[2] * a * b for a, b in product((-1, 1), repeat=2)])


def sphere(m, t):
    kappa = m.sqrt(sum(a * a for a in t))
    return m.log(4 * mp.pi * (m.sinh(kappa) / kappa if kappa else 1))


def gas(sign):
    """With eta = 0 the polylogarithm is of order 2, which mpmath finds quickly."""
    return lambda m, t: sign * mp.polylog(2, sign * m.exp(t[1])).real / -t[0]


def mete(N=None, E=None):
    def formula(m, t):
        beta, lambda2 = -t[0] - t[1], -t[1]
        if N is None:
            return m.log(-m.log1p(-m.exp(-beta)) / lambda2)
        cut = (lambda n: 1) if E is None else (lambda n: -m.expm1(-lambda2 * n * (E - 1)))
        return m.log(m.series(lambda n: m.exp(-beta * n) * cut(n) / n, N) / lambda2)

    return formula


def multipliers(beta, lambda2):
    return lambda random, n: each(beta, lambda2)(random, n) @ np.array([[-1, 0], [1, -1]])


LOGIT, SMALL, WIDE = each(signed(1e-9, 700)), each(signed(1e-9, 60)), each(down(1e-100, 1e100))
DECAY, SHAPE, RATE = each(down(1e-12, 300)), up(1e-8, 1e11, -1), down(1e-10, 1e10)
LOGITS, NEGATIVE = each(signed(1e-6, 60), signed(1e-6, 60), ties=True), ig.Box(upper=0)
GAMMA_BOX = ig.Box([-1, None], [None, 0])

# fmt: off
TEXTBOOK = {
    "coin": psi(lambda m, t: m.log(1 + m.exp(t[0])), LOGIT, [0], digits=450),
    "coin by max": psi(lambda m, t: m.max(t[0], 0) + m.log1p(m.exp(-abs(t[0]))), LOGIT, [0], digits=450),
    "coin by relu": psi(lambda m, t: m.relu(t[0]) + m.log(1 + m.exp(-abs(t[0]))), SMALL, [0]),
    "coin by logsumexp": psi(lambda m, t: m.logsumexp([0, t[0]]), LOGIT, [0], digits=450),
    "binomial as a power": psi(lambda m, t: m.log((1 + m.exp(t[0])) ** 12), each(signed(1e-9, 50)), [0]),
    "spin": psi(lambda m, t: m.log(2 * m.cosh(t[0])), each(signed(1e-9, 300)), [0], digits=450),
    "spin one": psi(lambda m, t: m.log(m.sinh(1.5 * t[0]) / m.sinh(0.5 * t[0])), each(signed(1e-9, 60, 0)), [0]),
    "Langevin": psi(lambda m, t: m.log(m.sinh(t[0]) / t[0]), each(signed(1e-9, 700, 0)), [0]),
    "continuous Bernoulli": psi(lambda m, t: m.log(m.expm1(t[0]) / t[0]), each(signed(1e-9, 700, 0)), [1]),
    "continuous Bernoulli, no expm1": psi(lambda m, t: m.log((m.exp(t[0]) - 1) / t[0]), each(signed(1e-12, 700, 0)), [1]),
    "die as a geometric sum": psi(lambda m, t: m.log((1 - m.exp(6 * t[0])) / (1 - m.exp(t[0]))), each(signed(1e-9, 100, 0)), [-1]),
    "die in a loop": psi(lambda m, t: m.log(m.loop(lambda k: m.exp(k * t[0]), 6)), each(signed(1e-9, 100)), [0]),
    "geometric": psi(lambda m, t: -m.log(1 - m.exp(t[0])), DECAY, [-1], NEGATIVE, 300),
    "oscillator": psi(lambda m, t: -m.log(2 * m.sinh(-t[0] / 2)), DECAY, [-1], digits=300),
    "log-series": psi(lambda m, t: m.log(-m.log(1 - m.exp(t[0]))), each(down(1e-12, 60)), [-1], NEGATIVE),
    "Poisson without 0": psi(lambda m, t: m.log(m.exp(m.exp(t[0])) - 1), each(down(1e-3, 50, 6)), [0]),
    "Neyman's type A": psi(lambda m, t: m.exp(m.exp(t[0]) - 1), each(down(1e-3, 50, 6)), [0]),
    "hyperbolic secant": psi(lambda m, t: -m.log(m.cos(t[0])), each(down(1e-10, 3, np.pi / 2)), [0]),
    "logistic tilt": psi(lambda m, t: -m.log(m.sinc(t[0])), each(signed(1e-9, 0.999)), [0], ig.Box(-1, 1)),
    "Laplace tilt": psi(lambda m, t: -m.log(1 - t[0] ** 2), each(down(1e-12, 1.9, 1)), [0]),
    "stable": psi(lambda m, t: -((-t[0]) ** 0.3), WIDE, [-1], NEGATIVE),
    "half normal": psi(lambda m, t: t[0] ** 2 / 2 + m.log_ndtr(t[0]), each(signed(1e-6, 3e3)), [0]),
    "half normal by erf": psi(lambda m, t: t[0] ** 2 + m.log(1 + m.erf(t[0])), each(signed(1e-6, 5.5)), [0]),
    "half normal by erfc": psi(lambda m, t: m.log(m.exp(t[0] ** 2) * m.erfc(-t[0])), each(signed(1e-6, 26)), [0]),
    "von Mises": psi(lambda m, t: m.log(m.i0(t[0])), each(signed(1e-9, 1e5)), [0]),
    "von Mises, scaled": psi(lambda m, t: m.log(m.i0e(t[0])) + abs(t[0]), each(signed(1e-9, 1e9)), [0]),
    "zeta": psi(lambda m, t: m.log(m.zeta(-t[0])), each(down(1e-6, 60, -1)), [-2], ig.Box(upper=-1), 130),
    "rotor": psi(lambda m, t: m.log(m.series(lambda j: (2 * j - 1) * m.exp(t[0] * j * (j - 1)), 12)), each(down(1e-2, 40)), [-1]),
    "normal": psi(normal, normals(1e8), [0, -0.5]),
    "gamma": psi(gamma, each(SHAPE, RATE), [0, -1], GAMMA_BOX),
    "gamma, no gammaln": psi(lambda m, t: m.log(m.gamma(t[0] + 1) / (-t[1]) ** (t[0] + 1)), each(up(1e-4, 120, -1), down(1e-2, 1e2)), [0, -1], GAMMA_BOX),
    "beta": psi(dirichlet, each(SHAPE, SHAPE, ties=True), [0, 0]),
    "beta by betaln": psi(lambda m, t: m.betaln(t[0] + 1, t[1] + 1), each(SHAPE, SHAPE, ties=True), [0, 0]),
    "inverse Gaussian": psi(lambda m, t: -2 * m.sqrt(t[0] * t[1]) - m.log(-2 * t[1]) / 2, each(RATE, RATE), [-1, -1]),
    "Ising chain": psi(lambda m, t: t[0] + m.log(m.cosh(t[1]) + m.sqrt(m.sinh(t[1]) ** 2 + m.exp(-4 * t[0]))), each(signed(1e-3, 10), signed(1e-6, 10)), [0.3, 0.1]),
    "three states": psi(lambda m, t: m.log(1 + m.exp(t[0]) + m.exp(t[1])), LOGITS, [0, 0]),
    "two states by max and min": psi(lambda m, t: m.max(t[0], t[1]) + m.log1p(m.exp(m.min(t[0], t[1]) - m.max(t[1], t[0]))) + t[0] ** 2, LOGITS, [0, 0]),
    "Blume-Capel site": psi(lambda m, t: m.log(1 + 2 * m.exp(t[1]) * m.cosh(t[0])), LOGITS, [0, 0]),
    "negative trinomial": psi(lambda m, t: -3 * m.log(1 - m.exp(t[0]) - m.exp(t[1])), each(down(1e-9, 40, -np.log(2)), down(1e-9, 40, -np.log(2))), [-1, -1]),
    "classical gas": psi(lambda m, t: m.exp(t[1]) * (-t[0]) ** -1.5, each(RATE, signed(1e-3, 60)), [-1, 0]),
    "truncated normal": psi(lambda m, t: normal(m, t) + m.log(m.ndtr(t[0] / m.sqrt(-2 * t[1]))), normals(30), [0, -0.5], ig.Box(upper=[None, 0])),
    "von Mises on the plane": psi(lambda m, t: m.log(m.i0(m.sqrt(t[0] ** 2 + t[1] ** 2))), each(signed(1e-6, 1e4, 0.1), signed(1e-6, 1e4, 0.1)), [0, 0]),
    "covariance by slogdet": psi(lambda m, t: -m.logdet(precision(t)) / 2, precisions, [-0.5, 0, -0.5]),
    "covariance by eigvalsh": psi(lambda m, t: -sum(m.log(e) for e in m.eigvalsh(precision(t))) / 2, precisions, [-0.5, 0, -0.5]),
    "entropy of a coin": entropy(lambda m, p: -p[0] * m.log(p[0]) - (1 - p[0]) * m.log(1 - p[0]), lambda random, n: 1 / (1 + np.exp(each(signed(1e-3, 33))(random, n))), [0.5], ig.Box(0, 1)),
    "entropy of bosons": entropy(lambda m, n: (1 + n[0]) * m.log(1 + n[0]) - n[0] * m.log(n[0]), each(up(1e-14, 1e14)), [1]),
    "entropy of a normal": entropy(lambda m, A: m.log(A[1] - A[0] ** 2) / 2, lambda random, n: (lambda mean, sd: np.c_[mean * sd, (1 + mean**2) * sd**2])(signed(1e-3, 1e5)(random, n), up(1e-6, 1e6)(random, n)), [0, 1]),
    "entropy of three states": entropy(lambda m, p: -sum(a * m.log(a) for a in (p[0], p[1], 1 - p[0] - p[1])), simplex, [0.3, 0.3]),
}

CATALOGUE = {
    "bernoulli": entry("bernoulli", lambda m, t: m.softplus(t[0]), LOGIT, 450),
    "binomial": entry("binomial", lambda m, t: 10**9 * m.softplus(t[0]), SMALL, n=1e9),
    "categorical": entry("categorical", lambda m, t: m.logsumexp([*t, 0]), LOGITS, k=3),
    "multinomial": entry("multinomial", lambda m, t: 10**6 * m.logsumexp([*t, 0]), LOGITS, k=3, n=1e6),
    "poisson": entry("poisson", lambda m, t: m.exp(t[0]), each(signed(1e-6, 300))),
    "geometric": entry("geometric", lambda m, t: t[0] - m.log1p(-m.exp(t[0])), DECAY, 300),
    "negative-binomial": entry("negative-binomial", lambda m, t: -2.5 * m.log1p(-m.exp(t[0])), DECAY, r=2.5),
    "log-series": entry("log-series", lambda m, t: m.log(-m.log1p(-m.exp(t[0]))), DECAY, 300),
    "zipf": entry("zipf", lambda m, t: m.log(m.zeta(-t[0])), each(down(1e-6, 60, -1)), 130),
    "conway-maxwell-poisson": entry("conway-maxwell-poisson", lambda m, t: m.log(mp.fsum(m.exp(t[0] * n + t[1] * log_factorial(n)) for n in range(400))), each(down(1e-3, 20, 1.5), down(0.35, 12)), 130),
    "generalized-inverse-gaussian": entry("generalized-inverse-gaussian", lambda m, t: m.log(2 * mp.besselk(t[0] + 1, 2 * m.sqrt(t[1] * t[2]))) + (t[0] + 1) / 2 * m.log(t[2] / t[1]), each(signed(1e-2, 20), down(1e-4, 30), down(1e-4, 30)), 130),
    "continuous-bernoulli": entry("continuous-bernoulli", lambda m, t: m.log(m.expm1(t[0]) / t[0]), each(signed(1e-9, 700, 0))),
    "truncated-normal": entry("truncated-normal", lambda m, t: normal(m, t) + m.log(m.ndtr(t[0] / m.sqrt(-2 * t[1]))), normals(1e3)),
    "exponential": entry("exponential", lambda m, t: -m.log(-t[0]), WIDE),
    "rayleigh": entry("rayleigh", lambda m, t: -m.log(-t[0]), WIDE),
    "weibull": entry("weibull", lambda m, t: -m.log(-t[0]), WIDE, shape=0.7),
    "pareto": entry("pareto", lambda m, t: t[0] * m.log(3) - m.log(-t[0]), each(RATE), scale=3),
    "gamma": entry("gamma", gamma, each(SHAPE, RATE)),
    "inverse-gamma": entry("inverse-gamma", lambda m, t: gamma(m, [-t[0] - 2, t[1]]), each(down(1e-8, 1e11, -1), RATE)),
    "inverse-gaussian": entry("inverse-gaussian", lambda m, t: -2 * m.sqrt(t[0] * t[1]) - m.log(-2 * t[1]) / 2, each(RATE, RATE)),
    "beta": entry("beta", dirichlet, each(SHAPE, SHAPE, ties=True)),
    "dirichlet": entry("dirichlet", dirichlet, each(SHAPE, SHAPE, SHAPE, ties=True), k=3),
    "normal": entry("normal", normal, normals(1e8)),
    "log-normal": entry("log-normal", normal, normals(1e8)),
    "multivariate-normal": entry("multivariate-normal", bivariate_normal, bivariate_normals, d=2),
    "wishart": entry("wishart", wishart, lambda random, n: np.c_[up(1e-4, 1e8, -1)(random, n), precisions(random, n)], d=2),
    "von-mises": entry("von-mises", lambda m, t: m.log(2 * mp.pi * m.i0(m.sqrt(t[0] ** 2 + t[1] ** 2))), each(signed(1e-6, 1e9, 0.1), signed(1e-6, 1e5, 0.1))),
    "von-mises-fisher": entry("von-mises-fisher", sphere, each(signed(1e-6, 1e9, 0.1), signed(1e-6, 1e5, 0.1), signed(1e-6, 10, 0.1)), d=3),
    "degree-graph": entry("degree-graph", lambda m, t: sum(m.log(1 + m.exp(t[i] + t[i - 1])) for i in range(3)), each(*[signed(1e-6, 15)] * 3), n=3),
    "ising": entry("ising", two_spins, each(*[signed(1e-6, 15)] * 3), n=2),
    "fermi-gas": entry("fermi-gas", gas(-1), each(RATE, signed(1e-3, 1e3)), 160, eta=0),
    "bose-gas": entry("bose-gas", gas(1), each(RATE, down(1e-9, 100)), 130, eta=0),
    "mete": entry("mete", mete(16, 64), multipliers(signed(1e-4, 20), up(1e-5, 30)), N=16, E=64),
    "mete-truncated": entry("mete-truncated", mete(16), multipliers(signed(1e-4, 20), up(1e-5, 30)), N=16),
    "mete-logseries": entry("mete-logseries", mete(), multipliers(up(1e-8, 30), up(1e-8, 30))),
    "mete-grand": entry("mete-grand", lambda m, t: m.exp(t[0]) * m.log(-m.expm1(t[1] + t[2])) / t[2], lambda random, n: np.c_[random.uniform(-20, 20, n), multipliers(up(1e-8, 30), up(1e-8, 30))(random, n)]),
    "mete-lambert": entry("mete-lambert", lambda m, t: m.log(m.log(-t[0] - t[1]) / t[1]), multipliers(up(1e-8, 0.367), up(1e-8, 30))),
}
# fmt: on
