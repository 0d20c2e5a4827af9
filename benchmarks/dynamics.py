"""`simulate` beside Euler steps in diffrax, with drift and diffusion written out by family."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

import igeom as ig
from benchmarks.harness import heading, peak_memory, report, timed, times

KEY, PATHS, EXACT = jax.random.key(0), 2048, 0.174184387442


def normal_terms(x):
    """In (mean, sd)."""
    return jnp.array([0, x[1] / 2]), x[1] * jnp.diag(jnp.array([1, 0.5**0.5]))


def three_state_terms(x):
    """A step that has left the simplex is reflected back before the next."""
    p = jnp.abs(jnp.append(x, 1 - x.sum()))
    p /= p.sum()
    pull = -p * (jnp.log(p) - p @ jnp.log(p)) + (1 - 3 * p) / 4
    return pull[:2], (jnp.diag(jnp.sqrt(p)) - jnp.outer(p, jnp.sqrt(p)))[:2]


class ReflectedEuler(diffrax.Euler):
    def step(self, *arguments, **options):
        x, *rest = super().step(*arguments, **options)
        p = jnp.abs(jnp.append(x, 1 - x.sum()))
        return (p / p.sum())[:2], *rest


@partial(jax.jit, static_argnums=(0, 2, 3))
def euler(terms, start, end, dt):
    """The state at each whole time."""

    def path(key):
        noise = diffrax.UnsafeBrownianPath(terms(start)[1].shape[1:], key)
        equation = diffrax.MultiTerm(
            diffrax.ODETerm(lambda t, x, _: terms(x)[0]),
            diffrax.ControlTerm(lambda t, x, _: terms(x)[1], noise),
        )
        solver = diffrax.Euler() if terms is normal_terms else ReflectedEuler()
        options = {"adjoint": diffrax.ForwardMode(), "max_steps": None, "throw": False}
        save = diffrax.SaveAt(ts=jnp.arange(1.0, end + 1))
        return diffrax.diffeqsolve(equation, solver, 0, end, dt, start, saveat=save, **options).ys

    return jax.vmap(path)(jax.random.split(KEY, PATHS))


def ours(name, end, dt, paths=PATHS):
    family = ig.families.get(name, **({"k": 3} if name == "categorical" else {}))
    start = ig.Mean([0, 1] if name == "normal" else [1 / 3, 1 / 3])
    return ig.dynamics.simulate(KEY, family, start, np.arange(1.0, end + 1), dt, paths).points.value


def bias(paths):
    """Of E p^2 in the stationary law, in percent, with its standard error."""
    p = np.asarray(paths[:, 5:])
    each = 100 * (((p**2).sum(-1) + (1 - p.sum(-1)) ** 2).mean(1) / 3 / EXACT - 1)
    return each.mean(), each.std() / len(each) ** 0.5


def main():
    heading("Entropic dynamics")
    cases = ("normal", normal_terms, [0.0, 1]), ("categorical", three_state_terms, [1 / 3, 1 / 3])
    for name, terms, start in cases:
        baseline = timed(partial(euler, terms, jnp.array(start), 4, 0.01))
        first, warm, _ = timed(partial(ours, name, 4, 0.01))
        times(f"a step of Euler, {name}", baseline[0], baseline[1] / 400 / PATHS)
        times(f"a step of igeom, {name}", first, warm / 400 / PATHS)
        report("igeom's step against Euler's", warm / baseline[1], at_most=5)

    error, spread = bias(ours("categorical", 200, 0.01, 4096))
    report(f"error of E p^2 at dt = 0.01 (+- {spread:.2f})", abs(error), at_most=0.2, unit="%")
    for dt in 0.01, 0.001:
        slow = bias(euler(three_state_terms, jnp.ones(2) / 3, 40, dt))
        print(f"  Euler's error at dt = {dt}: {slow[0]:.2f} +- {slow[1]:.2f} %")
    # The error of Euler shrinks like sqrt(dt). First comes the gain if dt = 0.001 were enough.
    gain = 10 * baseline[1] / warm
    print(f"  time to dt = 0.001 by Euler, over igeom's to 0.2%: {gain:.3g} x")
    report(
        "time to 0.2%, Euler's (extrapolated) over igeom's",
        gain * (slow[0] / 0.2) ** 2,
        at_least=10,
    )

    code = "from benchmarks.dynamics import *; ours('categorical', 1, {}, 16).sum().item()"
    few, many = (peak_memory(code.format(dt)) for dt in (1e-3, 1e-6))
    report("memory for 1e6 steps against 1e3", many / few, at_most=1.05)


if __name__ == "__main__":
    main()
