import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import igeom as ig
from tests.support import close

NORMAL = ig.families.get("normal")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_normal_geodesics_are_half_ellipses(ax):
    ends = NORMAL.point(mean=[-1, 1], sd=[0.5, 0.5])
    assert ig.plot.geodesics(NORMAL, ends[0], ends[1], ax=ax) is ax
    mean, sd = ax.lines[0].get_data()
    close(mean**2 + 2 * sd**2, 1.5, 1e-7)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mean", "sd")


def test_a_ball_and_an_ellipse_have_their_radius(ax):
    centre = ig.Natural([0, -0.5])
    ig.plot.ball(NORMAL, centre, 2, coordinates=ig.Natural, ax=ax)
    close(ig.distance(NORMAL, centre, ig.Natural(ax.lines[0].get_xydata())), 2, 1e-8)
    ig.plot.ellipses(NORMAL, centre, 0.1, coordinates="parameters", ax=ax)
    mean, sd = ax.lines[1].get_data()
    close(mean**2 + 2 * (sd - 1) ** 2, 0.01)


def test_a_map_is_blank_outside_the_family_and_names_stay_text(ax):
    family = ig.from_table(pd.DataFrame(np.eye(3)[:, :2], columns=["$\\oops$", "b"]))
    values = ig.plot.curvature(family, (0, 1), (0, 1), ax=ax).collections[0].get_array()
    assert 0.45 < values.mask.mean() < 0.55
    close(values.compressed(), 0.5, 1e-5)
    ax.figure.draw_without_rendering()
