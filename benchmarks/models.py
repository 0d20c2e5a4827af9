"""A distance from a bare log-density, beside geomstats' FisherRaoMetric on the same model.

geomstats takes one finite interval, and is given the collocation that its own families use. It is
stopped after LIMIT seconds, and the ratio is then a lower bound.
"""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np

from benchmarks.harness import duration, heading, report, timed, times

LIMIT = 120
P, Q = np.array([0.0, 1]), np.array([1.0, 2])
# The density of z, an interval that holds its mass, and the distance from P to Q in closed form.
MODELS = {
    "Cauchy": (lambda xp, z: 1 / (np.pi * (1 + z * z)), (-1e3, 1e3), 0.6805362893736),
    "logistic": (lambda xp, z: xp.exp(z) / (1 + xp.exp(z)) ** 2, (-40, 40), 0.9163718376718),
}


def by_geomstats(name):
    os.environ["GEOMSTATS_BACKEND"] = "autograd"
    import geomstats.backend as gs
    from geomstats.geometry.euclidean import Euclidean
    from geomstats.information_geometry.base import InformationManifoldMixin
    from geomstats.information_geometry.fisher_rao_metric import FisherRaoMetric
    from geomstats.numerics.geodesic import LogODESolver

    density, interval, _ = MODELS[name]

    class Model(InformationManifoldMixin, Euclidean):
        def point_to_pdf(self, point):
            location, scale = point[..., :1], point[..., 1:]
            return lambda x: (
                density(gs, (gs.reshape(gs.array(x), (-1,)) - location) / scale) / scale
            )

    space = Model(dim=2, support_shape=(), equip=False)
    space.equip_with_metric(FisherRaoMetric, support=interval)
    space.metric.log_solver = LogODESolver(space, n_nodes=10, use_jac=False)
    start = time.perf_counter()
    print(float(space.metric.dist(P, Q)), time.perf_counter() - start)


def main():
    import jax.numpy as jnp

    import igeom as ig
    from benchmarks.peers import environment

    heading("A distance from a log-density")
    for name, (density, _, wanted) in MODELS.items():

        def log_p(u, x, density=density):
            return jnp.log(density(jnp, (x - u[0]) / u[1]))

        model = ig.from_log_density(log_p, ig.Interval(), P, ig.Box([None, 0]))
        first, warm, found = timed(partial(ig.distance, model, ig.Parameters(P), ig.Parameters(Q)))
        times(f"{name}, with an error of {abs(found / wanted - 1):.0e}", first, warm)
        command = [environment("geomstats"), "-m", "benchmarks.models", name]
        try:
            found, seconds = map(float, subprocess.check_output(command, timeout=LIMIT).split())
            outcome = f"takes {duration(seconds)}, with an error of {abs(found / wanted - 1):.0e}"
        except subprocess.TimeoutExpired:
            seconds, outcome = LIMIT, f"has not finished in {LIMIT} s"
        report(f"  geomstats {outcome}", seconds / warm, at_least=100)


if __name__ == "__main__":
    by_geomstats(sys.argv[1]) if sys.argv[1:] else main()
