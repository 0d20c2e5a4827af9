import jax
import numpy as np
import pytest

import igeom as ig
from tests.support import close

get, KEY, OTHER = ig.families.get, jax.random.key(0), jax.random.key(1)


def chain(n, coupling):
    family, bonds = get("ising", n=n), coupling * np.eye(n, k=1)
    return family, family.point(fields=np.zeros(n), couplings=bonds + bonds.T)


def test_draws_of_an_open_chain():
    """Its bonds are independent, so spins r apart have the correlation tanh(J)^r."""
    spins = np.asarray(ig.sample(KEY, *chain(30, 0.8), 20_000))
    apart = np.abs(np.subtract.outer(range(30), range(30)))
    close(spins.T @ spins / len(spins), np.tanh(0.8) ** apart, 0, 4.5 / np.sqrt(len(spins)))


@pytest.mark.slow
def test_the_couplings_of_a_hundred_spins_are_recovered():
    family, random = get("ising", n=100), np.random.default_rng(0)
    upper = np.triu(random.normal(0, 0.06, (100, 100)), 1)
    truth = family.point(fields=random.normal(0, 0.2, 100), couplings=upper + upper.T)
    found = ig.fit(family, ig.sample(KEY, family, truth, 8000), key=OTHER)
    z = (found.point.value - truth.value) / found.standard_errors
    close(np.sqrt(np.mean(z**2)), 1, 0.1)
    assert np.abs(z).max() < 5 and np.median(found.standard_errors) < 0.02


@pytest.mark.slow
def test_monte_carlo_finds_the_exact_maximum():
    """17 spins are fitted by chains, and as a table of all their states."""
    family, truth = chain(17, 0.6)
    spins = ig.sample(KEY, family, truth, 2000)
    states = 2.0 * ((np.arange(2**17)[:, None] >> np.arange(17)) & 1) - 1
    exact = ig.maxent(family.statistics(states), family.statistics(spins).mean(axis=0))
    found = ig.fit(family, spins, key=OTHER)
    z = (found.point.value + exact.multipliers) / found.standard_errors
    assert np.sqrt(np.mean(z**2)) < 0.4


@pytest.mark.parametrize("n", [3, 20])
def test_spins_that_never_agree_are_named(n):
    family, spins = get("ising", n=n), np.random.default_rng(0).choice([-1, 1], (500, n))
    spins[:, 2] = -spins[:, 1]
    with pytest.raises(ig.DomainError, match="spins 1 and 2 never agree"):
        ig.fit(family, spins, key=KEY)


@pytest.mark.slow
def test_what_cannot_be_done_says_so():
    family, two_magnets = get("ising", n=30), np.kron(np.eye(2), 1 - np.eye(15))
    frozen = family.point(fields=np.zeros(30), couplings=two_magnets)
    with pytest.raises(ig.ConvergenceError, match="do not mix"):
        ig.sample(KEY, family, frozen, 10)
    for job in ig.entropy, ig.metric, ig.to_mean, lambda f, p: ig.log_prob(f, p, np.ones(30)):
        with pytest.raises(ig.DomainError, match=r"2\^30 states"):
            job(family, frozen)
    few = np.random.default_rng(0).choice([-1, 1], (45, 30))
    with pytest.raises(ig.UsageError, match="key="):
        ig.fit(family, few)
    with pytest.raises(ig.DomainError, match="penalty="):
        ig.fit(family, few, key=KEY)
    assert np.abs(ig.fit(family, few, key=KEY, penalty=100).point.value).max() < 0.3
