import jax
import numpy as np
import pytest
from scipy import integrate, stats

import igeom as ig
from tests.support import close

KEY = jax.random.key(0)
PREDICTIONS = {
    "Z": lambda fit, given: np.exp(fit.log_z),
    "sad.pmf": lambda fit, given: fit.sad.pmf(given["n"]),
    "sad.cdf": lambda fit, given: fit.sad.cdf(given["n"]),
    "sad.rank": lambda fit, given: fit.sad.rank(),
    "sar.down": lambda fit, given: fit.sar(given["area_fraction"]),
    "ear.down": lambda fit, given: fit.ear(given["area_fraction"]),
    "ipd.pdf": lambda fit, given: fit.ipd.pdf(given["eps"]),
    "ipd.cdf": lambda fit, given: fit.ipd.cdf(given["eps"]),
    "ipd.quantile": lambda fit, given: fit.ipd.ppf(given["q"]),
    "ipd.rank": lambda fit, given: fit.ipd.rank(given["rank"]),
    r"sipd.pdf": lambda fit, given: fit.sipd(given["n"]).pdf(given["eps"]),
    "sipd.cdf": lambda fit, given: fit.sipd(given["n"]).cdf(given["eps"]),
    "sipd.quantile": lambda fit, given: fit.sipd(given["n"]).ppf(given["q"]),
    "ebar": lambda fit, given: fit.mean_rate(given["n"]),
    "esf": lambda fit, given: fit.structure_function(given["n"], given["eps"]),
}


@pytest.mark.parametrize("pattern", PREDICTIONS)
@pytest.mark.slow
def test_predictions_match_the_reference(reference, pattern):
    entries = [
        entry
        for name, entry in reference("patterns.json").items()
        if ".".join(p for p in name.split(".")[1:] if not p[1:].isdigit()) == pattern
    ]
    assert entries
    for entry in entries:
        fit = ig.mete.fit(*(entry["inputs"][name] for name in "SNE"))
        close(PREDICTIONS[pattern](fit, entry["inputs"]), entry["exact"], 1e-8, 1e-15)


def test_spatial_abundance(reference):
    entries = [entry for name, entry in reference("patterns.json").items() if name[:4] == "ssad"]
    law = ig.mete.ssad(*(np.array([e["inputs"][name] for e in entries]) for name in ("n0", "a")))
    found = np.array([law.multiplier, law.pmf(0), law.pmf(1), law.mean()]).T
    close(found, [entry["exact"] for entry in entries], 1e-8, 1e-15)


def test_observed_patterns_match_the_reference(reference, census_file):
    exact = {name: entry["exact"] for name, entry in reference("patterns.json").items()}
    anbo, arth = (ig.mete.read_census(census_file(f"{name}.csv")) for name in ("anbo", "arth"))
    close(anbo.species_area()["species"], exact["anbo.sar.observed"])
    close(anbo.species_area()["endemics"], exact["anbo.ear.observed"])
    counts, fraction = anbo.quadrat_counts("crcr", (2, 2))
    close(
        ig.mete.ssad(65, fraction).log_likelihood(counts), exact["anbo.ssad.crcr.A4.logLik"], 1e-8
    )
    fit = arth.fit()
    close(fit.sad.log_likelihood(arth.abundances), exact["arth.sad.logLik"], 1e-9)
    close(fit.ipd.log_likelihood(arth.ranked_rates()), exact["arth.ipd.logLik"], 1e-9)
    close(
        fit.sipd(52).log_likelihood(arth.ranked_rates("eurynsp1")), exact["arth.sipd.logLik"], 1e-9
    )
    close(
        np.mean((arth.mean_rates() - fit.mean_rate(arth.abundances)) ** 2),
        exact["arth.ebar.mse"],
        1e-9,
    )


@pytest.mark.parametrize("name", ["ipd", "spd"])
@pytest.mark.slow
def test_rate_laws_are_consistent_with_a_negative_beta(name):
    law = getattr(ig.mete.fit(4, 1024, 4096), name)
    low, middle, high = np.asarray(law.ppf([0, 0.6, 1]))
    excess = np.geomspace(max(low - 1, 1e-12) * (1 + 1e-12), (high - 1) * (1 - 1e-12), 4001)
    density = np.asarray(law.pdf(1 + excess)) * excess
    close(integrate.simpson(density, x=np.log(excess)), 1, 1e-7)
    close(integrate.simpson(density * (1 + excess), x=np.log(excess)), law.mean(), 1e-7)
    close(law.cdf(middle), 0.6, 1e-10)
    assert stats.kstest(np.asarray(law.rvs(KEY, 2000)), law.cdf).pvalue > 1e-3


@pytest.mark.slow
def test_abundances_without_sizes_and_their_sampler():
    fit = ig.mete.fit(4, 1024)
    close(fit.sad.pmf([1, 0, 1.5, 1025]), [0.0983362628, 0, 0, 0], 1e-9)
    draws, jitter = np.asarray(fit.sad.rvs(KEY, 5000)), np.random.default_rng(0).random(5000)
    assert stats.kstest(fit.sad.cdf(draws) - jitter * fit.sad.pmf(draws), "uniform").pvalue > 1e-3
    with pytest.raises(ig.DomainError, match="no E"):
        fit.biomass()
    with pytest.raises(ig.DomainError, match="between 0 and 1"):
        fit.sar(1.5)


def test_biomass_against_a_direct_sum():
    fit = ig.mete.fit(10, 30, 100)
    n, beta, lambda2 = np.arange(1, 31), float(fit.beta), float(fit.lambda2)
    total = integrate.quad(
        lambda e: e ** (4 / 3) * n @ np.exp(-n * (beta + lambda2 * (e - 1))), 1, 100
    )
    close(fit.biomass(), 10 * total[0] / np.exp(fit.log_z), 1e-9)


@pytest.mark.slow
def test_scaling_up_and_down(reference):
    close(ig.mete.upscale(4, 1024, 2), [4, 4.41615526, 4.85095110], 1e-8)
    up = ig.mete.upscale(24, 2445, 4)
    close(up, reference("patterns.json")["anbo_sv.sar.up"]["exact"], 1e-7)
    fit = ig.mete.fit(up[-1], 2445 * 16)
    close(fit.recursive_sar(4), up[::-1], 1e-10)
    close(fit.recursive_ear(1), fit.ear([1, 0.5]), 1e-10)
    with pytest.raises(ig.DomainError, match="each scale"):
        ig.mete.downscale(20, 30, 6)


@pytest.mark.slow
def test_a_vast_community_costs_no_more_nodes():
    fit = ig.mete.fit(1000, 1e12)
    close(fit.sar(0.5) + fit.ear(0.5), 1000, 1e-11)
    close(fit.sad.mean(), 1e9, 1e-10)
