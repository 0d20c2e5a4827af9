import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

import igeom as ig
from tests.support import close

THREE, START, TIMES = ig.families.get("categorical", k=3), ig.Mean([0.2, 0.3]), [0.2, 0.4]


@pytest.mark.slow
def test_paths_and_densities_in_the_plane_and_through_time():
    ensemble = ig.dynamics.simulate(jax.random.key(0), THREE, START, TIMES, paths=30)
    law = ig.dynamics.fokker_planck(THREE, START, TIMES, [(np.arange(30) + 0.5) / 30] * 2)
    plane, series, marginal = Figure().subplots(1, 3)
    ig.plot.paths(THREE, ensemble, most=4, over="entropy", ax=plane)
    assert len(plane.lines) == 4
    close(plane.lines[3].get_xydata(), ensemble.points.value[3])
    assert ig.plot.density(THREE, law, 0.2, ax=plane) is plane and len(plane.collections) == 2
    ig.plot.paths(THREE, ensemble, through_time=1, ax=series)
    close(series.lines[0].get_ydata(), ensemble.points.value[0, :, 1])
    ig.plot.density(THREE, law, 0.4, through_time=1, ax=marginal)
    p, height = marginal.lines[0].get_data()
    close([height.mean(), np.mean(p * height)], [1, law.expect()[1, 1]], 5e-3)
    assert marginal.get_xlabel() == series.get_ylabel() == "$A_2$"
    with pytest.raises(ig.UsageError, match=r"nearest is 0\.4"):
        ig.plot.density(THREE, law, 0.35, ax=plane)
