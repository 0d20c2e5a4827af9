"""The dynamics against exact laws, over a grid of strengths, noises and starts.

Each job gives (found, wanted, allowed) triples. A result may be off by 1.5% of its scale, and by
four of its own standard errors.
"""

from collections import Counter, defaultdict
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from scipy import integrate, special, stats

import igeom as ig
from igeom import dynamics

BIAS, PATHS = 0.015, 4000
DRIVES = [*product([0, 1, 8, 250, -3], [0.1, 1, 10])]
get = ig.families.get
USER_EXPONENTIAL = ig.from_log_partition(lambda t: -jnp.log(-t[0]), [-1], ig.Box(upper=0))


def sampled(values, wanted, scale):
    values = np.asarray(values).reshape(len(values), -1).mean(axis=1)
    return values.mean(), wanted, BIAS * scale + 4 * values.std() / len(values) ** 0.5


def horizon(strength, noise):
    """Some tens of steps, however they are shortened."""
    return 1 / max(abs(strength), noise**2, 1)


def brownian(values, drift, variance):
    yield sampled(values, drift, abs(drift) + variance**0.5)
    yield sampled((values - drift) ** 2, variance, variance)


def coin_square(strength, noise):
    """E (p - 1/2)^2 in the stationary law, which is exp(2 strength H / noise^2) in the angle."""

    def weight(angle, power):
        p = np.sin(angle / 2) ** 2
        height = special.entr(p) + special.entr(1 - p) - np.log(2) * (strength > 0)
        return (p - 0.5) ** power * np.exp(2 * strength * height / noise**2)

    cuts = np.pi / 2 - np.geomspace(1e-3, 1.5, 20)
    top, bottom = (integrate.quad(weight, 0, np.pi / 2, (k,), points=cuts)[0] for k in (2, 0))
    return top / bottom


def paths(key, family, start, times, strength, noise, **options):
    options |= {"strength": strength, "noise": noise}
    return dynamics.simulate(key, family, start, times, paths=PATHS, **options)


def exponential_paths(key, strength, noise, start):
    time = horizon(strength, noise)
    for family in get("exponential"), USER_EXPONENTIAL:
        means = paths(key, family, ig.Mean([start]), [time], strength, noise).points.value
        yield from brownian(np.log(means / start), strength * time, noise**2 * time)


def normal_paths(key, strength, noise, start):
    family, time = get("normal"), horizon(strength, noise)
    point = family.point(mean=start, sd=1)
    found = paths(key, family, point, [time], strength, noise, coordinates=ig.Natural).points.value
    drift = (strength / 2 - noise**2 / 4) * time
    yield from brownian(np.log(-0.5 / found[..., 1]) / 2, drift, noise**2 * time / 2)


def coin_paths(key, strength, noise, start):
    times = (
        np.linspace(9, 14, 6)
        * horizon(strength, noise)
        / (1 if strength or noise >= 1 else noise**2)
    )
    if strength >= 0:
        found = paths(key, get("bernoulli"), ig.Mean([start / (1 + start)]), times, strength, noise)
        wanted = coin_square(strength, noise)
        yield sampled((found.points.value - 0.5) ** 2, wanted, wanted)


def first_passage(key, strength, noise, start):
    time = horizon(strength, noise)
    depth, spread = max(strength, 0) * time + noise * time**0.5 / 2, noise * time**0.5
    level = np.log(start) + depth
    found = paths(
        key,
        get("exponential"),
        ig.Mean([start]),
        [time],
        strength,
        noise,
        stop=jax.tree_util.Partial(below, np.float64(level)),
    )
    direct, mirrored = ((sign * strength * time - depth) / spread for sign in (1, -1))
    wanted = stats.norm.cdf(direct) + np.exp(
        2 * strength * depth / noise**2 + stats.norm.logcdf(mirrored)
    )
    yield sampled(found.stopped, wanted, wanted + 0.02)


def below(level, point):
    return level - jnp.log(point.value[0])


def coin_density(_, strength, noise, start):
    p, grid = start / (1 + start), (np.arange(50) + 0.5) / 50
    options = {"strength": strength, "noise": noise}
    if strength > 0:
        law = dynamics.fokker_planck(
            get("bernoulli"), ig.Mean([p]), [20 * horizon(strength, noise)], grid, **options
        )
        wanted = coin_square(strength, noise)
        yield law.expect(lambda p: (p - 0.5) ** 2)[0, 0], wanted, BIAS * wanted
    for time in [1e-3, 0.03, 1] * (strength == 0):
        law = dynamics.fokker_planck(get("bernoulli"), ig.Mean([p]), [time], grid, **options)
        wanted = 0.5 + (p - 0.5) * np.exp(-time * noise**2 / 2)
        yield law.expect()[0, 0], wanted, BIAS * min(wanted, 1 - wanted)


def exponential_density(_, strength, noise, start):
    time = horizon(strength, noise)
    grid = np.log(start) + np.linspace(-7, 7, 60)
    law = dynamics.fokker_planck(
        get("exponential"),
        ig.Mean([start]),
        [time],
        grid,
        of_logarithm,
        strength=strength,
        noise=noise,
    )
    variance = noise**2 * time
    found = law.expect(lambda means: (np.log(means / start) - strength * time) ** 2)[0, 0]
    yield found, variance, BIAS * variance
    wanted = 1 / (2 * time) + (strength / noise) ** 2 * 2
    yield law.entropy_production[0], wanted, BIAS * wanted


def of_logarithm(x):
    return ig.Mean(jnp.exp(x))


def coin_fit(key, strength, noise, start):
    """Of exact Brownian paths, with steps from short to far too long."""
    dt, random = (
        1e-3 * noise**2 * (2 + abs(strength)) ** 0.8,
        np.random.default_rng(key_number(key)),
    )
    angles = 2 * np.arctan(start**0.5) + np.cumsum(dt**0.5 * random.normal(size=(50, 200)), axis=1)
    series = ig.Mean(np.clip(np.sin(angles / 2)[..., None] ** 2, 0, 1 - 1e-15))
    found = dynamics.fit(get("bernoulli"), series, dt * np.arange(200))
    yield found.rate, 1, 4 * found.rate_error
    yield found.strength, 0, 4 * found.strength_error


def key_number(key):
    return int(jax.random.bits(key))


JOBS = {
    "simulate": [exponential_paths, normal_paths, coin_paths],
    "first passage": [first_passage],
    "fokker_planck": [coin_density, exponential_density],
    "dynamics.fit": [coin_fit],
}


def judge_dynamics():
    verdicts = defaultdict(Counter)
    for name, jobs in JOBS.items():
        for seed, (job, drive, start) in enumerate(product(jobs, DRIVES, [1e-4, 1, 3e4])):
            try:
                for found, wanted, allowed in job(jax.random.key(seed), *drive, start):
                    verdict = "right" if abs(found - wanted) <= allowed else "wrong"
                    verdicts[name][verdict] += 1
                    if verdict == "wrong":
                        print(f"  wrong: {job.__name__}{(*drive, start)}: {found}, for {wanted}")
            except ig.IgeomError as refusal:
                verdicts[name]["refused"] += 1
                print(f"  refused: {job.__name__}{(*drive, start)}: {refusal!s:.110}")
    return verdicts
