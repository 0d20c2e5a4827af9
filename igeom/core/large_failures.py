"""What more can be said of a failed solve in a large family, whose points are too long to quote."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.compiling import run_compiled
from igeom.core.errors import NO_MEMBER, UNSOLVED, Status
from igeom.core.hessian import HessianManifold
from igeom.core.manifold import Manifold
from igeom.core.points import Mean, Point
from igeom.core.rounding import hessian_operator
from igeom.numerics.linalg import irregular


def hint_at_size(family: Manifold, failure: Status, points: list[Point]) -> str:
    if not (isinstance(family, HessianManifold) and family.is_matrix_free):
        return ""
    means = [np.asarray(point.value) for point in points if isinstance(point, Mean)]
    if not means or failure not in (*UNSOLVED, Status.LOST_DIGITS) or family.batch_shape:
        return ""
    if failure not in NO_MEMBER and not run_compiled(_is_regular_at_start, None, family):
        return (
            " The likely cause is that the metric is singular, or nearly so, even at the start. "
            "Drop a redundant statistic, such as one of the outcomes of a logsumexp."
        )
    return "".join(
        f" The means run from {mean.min():.10g} (entry {mean.argmin()}) to {mean.max():.10g} "
        f"(entry {mean.argmax()})."
        for mean in means
    )


def _is_regular_at_start(_: None, family: HessianManifold) -> Array:
    hessian = hessian_operator(family, family.start)
    return jnp.isfinite(hessian.solve(hessian.scale * irregular(len(hessian.scale)))).all()
