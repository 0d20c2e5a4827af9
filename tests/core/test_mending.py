import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import betaln
from scipy import special

import igeom as ig
from tests.support import close


def test_betaln_has_the_right_metric_at_a_tie_and_for_large_arguments():
    family = ig.from_log_partition(lambda theta: betaln(theta[0] + 1, theta[1] + 1), [0, 0])
    ab = np.array([[1.0, 1], [8, 9]])
    wanted = [np.diag(special.polygamma(1, x)) - special.polygamma(1, x.sum()) for x in ab]
    close(ig.metric(family, ig.Natural(ab - 1)), wanted)


@pytest.mark.parametrize(
    ("psi", "theta", "variance"),
    [
        (lambda t: jnp.log(jnp.i0(t)), 0, 0.5),
        (lambda t: jnp.maximum(t, 0) + jnp.log1p(jnp.exp(-jnp.abs(t))), 0, 0.25),
        (lambda t: t + jnp.maximum(-t, 0) + jnp.log1p(jnp.exp(jnp.minimum(t, -t))), 0, 0.25),
        (jax.nn.softplus, 40, np.exp(-40)),
        (lambda t: jnp.log(jnp.exp(t**2)), 20, 2),
    ],
)
def test_ties_and_saturation_do_not_spoil_a_variance(psi, theta, variance):
    close(ig.covariance(ig.from_log_partition(psi, 1), ig.Natural([theta])), [[variance]], 1e-11)
