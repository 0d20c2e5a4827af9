"""Each function's true value by mpmath, with the error that docs/accuracy.md allows it."""

from functools import cache
from itertools import product

import mpmath as mp
import numpy as np

from benchmarks.accuracy.cases import MP

PRECISION, FLOOR, NATS, EPS = 1e-6, 1e-11, 1e-9, 2.0**-52
STEP = mp.mpf(10) ** -28  # of forward differences, relative to the coordinate


def exact(numbers):
    return np.array([mp.mpf(float(a)) for a in numbers], dtype=object)


def derivatives(f, x, order, step=STEP):
    """The value, the gradient and so on, as arrays of mpmath's numbers."""
    steps = [step * (abs(a) or mp.mpf(10) ** -10) for a in x]

    origin = (0,) * len(x)

    @cache
    def derivative(axes, offset):
        if not axes:
            return f([a + k * h for a, k, h in zip(x, offset, steps, strict=True)])
        moved = tuple(k + (i == axes[0]) for i, k in enumerate(offset))
        return (derivative(axes[1:], moved) - derivative(axes[1:], offset)) / steps[axes[0]]

    def tensor(k):
        entries = [
            derivative(tuple(sorted(axes)), origin) for axes in product(range(len(x)), repeat=k)
        ]
        return np.array(entries, dtype=object).reshape((len(x),) * k)

    return [tensor(k) for k in range(order + 1)]


def on_every_axis(matrix, tensor):
    for _ in range(tensor.ndim):
        tensor = np.tensordot(tensor, matrix, axes=(0, 1))
    return tensor


def whitener(g):
    scale = np.diagonal(g) ** 0.5
    lower = mp.cholesky(mp.matrix((g / np.outer(scale, scale)).tolist()))
    return np.array((lower**-1).tolist(), dtype=object) / scale


def truths(case, point, other, order):
    """For each function, its value at `point` (and `other`) and the error that is allowed."""
    with mp.workdps(case.digits):
        found = _truths(case, exact(point), exact(other), mp.mpf(order))
        return {name: tuple(map(_as_floats, pair)) for name, pair in found.items()}


def potential(case):
    return lambda x: (-1 if case.by_entropy else 1) * case.formula(MP, x)


def _truths(case, x, far, order):
    f = potential(case)
    value, y, g, third = derivatives(f, x, 3)
    value, W = value[()], whitener(g)
    inverse, sd, T = W.T @ W, np.diagonal(g) ** 0.5, on_every_axis(W, third)
    conjugate = x @ y - value
    psi, entropy = (conjugate, -value) if case.by_entropy else (value, -conjugate)
    # A solve is as good as its target, which is y rounded to float64.
    placed = FLOOR * np.diagonal(inverse) ** 0.5 + 16 * EPS * abs(inverse) @ abs(y)
    found = {
        "log_partition": (psi, PRECISION * abs(psi) + NATS),
        "entropy": (entropy, PRECISION * abs(entropy) + NATS),
        "gradient": (y, PRECISION * abs(y) + FLOOR * sd),
        "solve": (x, PRECISION * abs(x) + placed),
        "metric": (g, PRECISION * np.outer(sd, sd)),
    }

    cumulant, spread = (-on_every_axis(inverse, third), inverse) if case.by_entropy else (third, g)
    unit = np.diagonal(spread) ** 0.5
    unit = np.multiply.outer(np.outer(unit, unit), unit)
    floor = PRECISION * min(np.max(abs(cumulant) / unit), 1) + 2 * FLOOR
    found["cumulant"] = cumulant, PRECISION * abs(cumulant) + floor * unit
    if len(x) > 1:
        traces = np.trace(T)
        R = (np.sum(T * T) - traces @ traces) / 4
        found["scalar_curvature"] = R, PRECISION * (abs(R) + min(np.sum(T * T), 1) + 1e-9)

    # Between near members the divergence is tiny, so the tangents need more digits.
    y, (far_value, far_y) = derivatives(f, x, 1, STEP**2)[1], derivatives(f, far, 1, STEP**2)
    there, back = far_value[()] - value - (far - x) @ y, value - far_value[()] + (far - x) @ far_y
    divergences = {"kl": back if case.by_entropy else there, "jeffreys": there + back}
    if not case.by_entropy:
        overlap = f(list(order * x + (1 - order) * far)) - order * value - (1 - order) * far_value
        divergences["renyi"] = overlap / (order - 1)
    nothing = mp.eps * 1e20 * (1 + abs(value))  # mpmath's own rounding, between equal members
    return found | {name: (D, PRECISION * abs(D) + nothing) for name, D in divergences.items()}


def length(case, start, end):
    """The integral of sqrt(g) in one dimension, or None if mpmath's quadrature is unsure of it."""
    f, low, high = potential(case), *sorted(exact([start, end]))

    def speed(x):
        with mp.workdps(case.digits):
            return mp.sqrt(derivatives(f, [x], 2)[2].item())

    def integral(unit, pieces):
        cuts = mp.linspace(low, high, pieces + 1)
        return unit * mp.quad(lambda x: speed(x) / unit, cuts, method="gauss-legendre", maxdegree=4)

    # mpmath's own estimate of the error is absolute, and can miss a peak. So two rules must agree.
    with mp.workdps(25):
        rough = integral(speed((2 * low + high) / 3) * (high - low), 1)
        for pieces in 2, 7, 24:
            rough, previous = integral(rough, pieces), rough
            if abs(rough / previous - 1) < 1e-11:
                return float(rough)
    return None


def _as_floats(array):
    with np.errstate(over="ignore"):
        return np.vectorize(lambda a: float(mp.re(a)))(array)
