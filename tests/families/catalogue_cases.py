"""Every registered family: a member, its density by SciPy, and its log-partition by mpmath."""

import itertools
from typing import NamedTuple

import mpmath as mp
import numpy as np
from scipy import special, stats

COV = np.array([[2.0, 0.6], [0.6, 0.5]])
COUPLINGS = np.array([[0, 0.4, -0.7], [0.4, 0, 0.2], [-0.7, 0.2, 0]])
FIELDS = np.array([0.3, -0.2, 0.5])
SPINS = np.array(list(itertools.product([-1, 1], repeat=3)))


class Case(NamedTuple):
    settings: dict
    parameters: dict
    psi: object  # of the natural parameters, one argument each
    log_prob: object = None
    statistics: object = lambda x: x[:, None]


def both(*functions):
    return lambda x: np.column_stack([f(x) for f in functions])


def dirichlet(*theta):
    return sum(mp.loggamma(t + 1) for t in theta) - mp.loggamma(sum(theta) + len(theta))


def normal(a, b):
    return -a * a / (4 * b) + mp.log(-mp.pi / b) / 2


def bivariate(a, b, c, d, e):
    det = 4 * c * e - d * d
    return (-e * a * a + d * a * b - c * b * b) / det + mp.log(2 * mp.pi) - mp.log(det) / 2


def wishart(a, c, d, e):
    gammas = mp.loggamma(a + 1.5) + mp.loggamma(a + 1) + mp.log(mp.pi) / 2
    return gammas - (a + 1.5) * mp.log(c * e - d * d / 4)


def sphere(*theta):
    kappa = mp.norm(theta)
    return mp.log(4 * mp.pi * mp.sinh(kappa) / kappa)


def pairs(s):
    return np.column_stack([s, s[:, 0] * s[:, 1], s[:, 0] * s[:, 2], s[:, 1] * s[:, 2]])


def ising(*theta):
    return mp.log(sum(mp.exp(mp.fdot(theta, row.tolist())) for row in pairs(SPINS)))


def ising_log_prob(s):
    def energy(s):
        return s @ FIELDS + np.sum(s @ COUPLINGS * s, axis=1) / 2

    return energy(s) - np.log(np.exp(energy(SPINS)).sum())


PROPENSITIES = np.array([0.5, 1, 2, 0.7])


def graph_log_prob(edges):
    i, j = np.triu_indices(4, 1)
    odds = PROPENSITIES[i] * PROPENSITIES[j]
    return stats.bernoulli.logpmf(edges[:, i, j], odds / (1 + odds)).sum(axis=1)


def mete(N, E):
    def psi(a, b):
        terms = (mp.exp(a * n) * (mp.exp(b * n * E) - mp.exp(b * n)) / (b * n) for n in range(1, N))
        return mp.log(sum(terms) + mp.exp(a * N) * (mp.exp(b * N * E) - mp.exp(b * N)) / (b * N))

    return psi


def mete_case(settings, psi, beta=0.2, lambda2=0.05):
    log_z = float(psi(lambda2 - beta, -mp.mpf(lambda2)))
    return Case(
        settings,
        {"beta": beta, "lambda2": lambda2},
        psi,
        lambda x: -x[:, 0] * (beta + lambda2 * (x[:, 1] - 1)) - log_z,
        lambda x: np.column_stack([x[:, 0], x[:, 0] * x[:, 1]]),
    )


def decay(t):
    return -mp.log(-t)


def com_poisson(a, b):
    return mp.log(mp.fsum(mp.exp(a * n + b * mp.loggamma(n + 1)) for n in range(150)))


def gig(t, u, v):
    return mp.log(2 * mp.besselk(t + 1, 2 * mp.sqrt(u * v)) * (v / u) ** ((t + 1) / 2))


def truncated_normal(a, b, lower=1, upper=4):
    mu, sigma = -a / (2 * b), mp.sqrt(-0.5 / b)
    return normal(a, b) + mp.log(mp.ncdf(mu - lower, 0, sigma) - mp.ncdf(mu - upper, 0, sigma))


def softmax(*theta):
    return mp.log(1 + sum(map(mp.exp, theta)))


CASES = {
    "bernoulli": Case({}, {"p": 0.3}, softmax, stats.bernoulli(0.3).logpmf),
    "binomial": Case({"n": 40}, {"p": 0.8}, lambda t: 40 * softmax(t), stats.binom(40, 0.8).logpmf),
    "categorical": Case(
        {"k": 3}, {"probs": [0.2, 0.5, 0.3]}, softmax,
        lambda x: np.log([0.2, 0.5, 0.3])[x.astype(int)], lambda x: x[:, None] == [0, 1],
    ),
    "multinomial": Case(
        {"n": 12, "k": 3}, {"probs": [0.2, 0.5, 0.3]}, lambda *t: 12 * softmax(*t),
        stats.multinomial(12, [0.2, 0.5, 0.3]).logpmf, lambda x: x[:, :2],
    ),
    "poisson": Case({}, {"rate": 7.5}, mp.exp, stats.poisson(7.5).logpmf),
    "geometric": Case({}, {"p": 0.2}, lambda t: -mp.log(mp.expm1(-t)), stats.geom(0.2).logpmf),
    "negative-binomial": Case(
        {"r": 2.5}, {"p": 0.3}, lambda t: -2.5 * mp.log(-mp.expm1(t)), stats.nbinom(2.5, 0.3).logpmf
    ),
    "log-series": Case(
        {}, {"p": 0.9}, lambda t: mp.log(-mp.log(-mp.expm1(t))), stats.logser(0.9).logpmf
    ),
    "zipf": Case(
        {}, {"exponent": 2.5}, lambda t: mp.log(mp.zeta(-t)), stats.zipf(2.5).logpmf, both(np.log)
    ),
    "conway-maxwell-poisson": Case(
        {}, {"rate": 1.9, "nu": 0.6}, com_poisson,
        lambda x: x * np.log(1.9) - 0.6 * special.gammaln(x + 1) - float(com_poisson(mp.log(1.9), -0.6)),
        both(np.array, lambda x: special.gammaln(x + 1)),
    ),
    "generalized-inverse-gaussian": Case(
        {}, {"p": 0.7, "a": 0.1, "b": 0.4}, gig, stats.geninvgauss(0.7, 0.2, scale=2).logpdf,
        both(np.log, np.array, np.reciprocal),
    ),
    "continuous-bernoulli": Case(
        {}, {"p": 0.2}, lambda t: mp.log(mp.expm1(t) / t),
        stats.truncexpon(np.log(4), scale=1 / np.log(4)).logpdf,
    ),
    "truncated-normal": Case(
        {"lower": 1, "upper": 4}, {"mu": 2, "sigma": 0.8}, truncated_normal,
        stats.truncnorm(-1.25, 2.5, 2, 0.8).logpdf, both(np.array, np.square),
    ),
    "exponential": Case({}, {"rate": 4}, decay, stats.expon(scale=0.25).logpdf),
    "rayleigh": Case({}, {"scale": 3}, decay, stats.rayleigh(scale=3).logpdf, both(np.square)),
    "weibull": Case(
        {"shape": 1.7}, {"scale": 3}, decay, stats.weibull_min(1.7, scale=3).logpdf,
        both(lambda x: x**1.7),
    ),
    "pareto": Case(
        {"scale": 2}, {"shape": 3}, lambda t: decay(t) + t * mp.log(2),
        stats.pareto(3, scale=2).logpdf, both(np.log),
    ),
    "gamma": Case(
        {}, {"shape": 0.7, "rate": 3}, lambda a, b: mp.loggamma(a + 1) - (a + 1) * mp.log(-b),
        stats.gamma(0.7, scale=1 / 3).logpdf, both(np.log, np.array),
    ),
    "inverse-gamma": Case(
        {}, {"shape": 4, "scale": 3}, lambda a, b: mp.loggamma(-a - 1) + (a + 1) * mp.log(-b),
        stats.invgamma(4, scale=3).logpdf, both(np.log, np.reciprocal),
    ),
    "inverse-gaussian": Case(
        {}, {"mean": 2, "shape": 5}, lambda a, b: -2 * mp.sqrt(a * b) - mp.log(-2 * b) / 2,
        stats.invgauss(2 / 5, scale=5).logpdf, both(np.array, np.reciprocal),
    ),
    "beta": Case(
        {}, {"a": 1, "b": 1}, dirichlet, stats.beta(1, 1).logpdf,
        both(np.log, lambda x: np.log1p(-x)),
    ),
    "dirichlet": Case(
        {"k": 3}, {"alpha": [0.6, 2, 30]}, dirichlet,
        lambda x: stats.dirichlet([0.6, 2, 30]).logpdf(x.T), np.log,
    ),
    "normal": Case(
        {}, {"mean": -2, "sd": 3}, normal, stats.norm(-2, 3).logpdf, both(np.array, np.square)
    ),
    "log-normal": Case(
        {}, {"mu": 1, "sigma": 0.5}, normal, stats.lognorm(0.5, scale=np.e).logpdf,
        both(np.log, lambda x: np.log(x) ** 2),
    ),
    "multivariate-normal": Case(
        {"d": 2}, {"mean": [1, -2], "cov": COV}, bivariate,
        stats.multivariate_normal([1, -2], COV).logpdf,
        lambda x: np.column_stack([x, x[:, 0] ** 2, x[:, 0] * x[:, 1], x[:, 1] ** 2]),
    ),
    "wishart": Case(
        {"d": 2}, {"df": 4.5, "scale": COV}, wishart, lambda x: stats.wishart(4.5, COV).logpdf(x.T),
        lambda x: np.column_stack([np.linalg.slogdet(x)[1], x[:, 0, 0], x[:, 0, 1], x[:, 1, 1]]),
    ),
    "von-mises": Case(
        {}, {"mean": 2.5, "kappa": 3}, lambda *t: mp.log(2 * mp.pi * mp.besseli(0, mp.norm(t))),
        stats.vonmises(3, loc=2.5).logpdf, both(np.cos, np.sin),
    ),
    "von-mises-fisher": Case(
        {"d": 3}, {"mean": [0.6, 0, -0.8], "kappa": 40}, sphere,
        stats.vonmises_fisher([0.6, 0, -0.8], 40).logpdf, np.array,
    ),
    "ising": Case({"n": 3}, {"fields": FIELDS, "couplings": COUPLINGS}, ising, ising_log_prob, pairs),
    "degree-graph": Case(
        {"n": 4}, {"propensities": PROPENSITIES},
        lambda *t: sum(mp.log1p(mp.exp(a + b)) for a, b in itertools.combinations(t, 2)),
        graph_log_prob, lambda edges: edges.sum(-1),
    ),
    "fermi-gas": Case(
        {"eta": 2}, {"beta": 2, "fugacity": 0.4}, lambda b, mu: 2 / b**3 * mp.polylog(4, -mp.exp(mu))
    ),
    "bose-gas": Case(
        {"ground_state": True}, {"beta": 2, "fugacity": 0.4},
        lambda b, mu: mp.gamma(1.5) * (-b) ** -1.5 * mp.polylog(2.5, mp.exp(mu)) - mp.log(-mp.expm1(mu)),
    ),
    "mete": mete_case({"N": 30, "E": 20}, mete(30, 20), beta=-0.02),
    "mete-truncated": mete_case({"N": 30}, mete(30, mp.inf)),
    "mete-logseries": mete_case({}, lambda a, b: mp.log(mp.log(-mp.expm1(a + b)) / b)),
    "mete-grand": Case(
        {}, {"species": 30, "beta": 0.1, "lambda2": 2},
        lambda s, a, b: mp.exp(s) * mp.log(-mp.expm1(a + b)) / b,
    ),
    "mete-lambert": Case({}, {"beta": 0.1, "lambda2": 2}, lambda a, b: mp.log(mp.log(-a - b) / b)),
}  # fmt: skip
