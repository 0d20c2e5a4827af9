"""Coordinates in which the part of a grid that lies inside a manifold is a unit square.

Its first variable x runs over a range, and at each x the second runs between two bounds, which are
found by bisection. Towards an edge at which the metric is singular both slow down as sin^2 does,
which makes the usual singularity smooth. On a triangle of probabilities they are a sphere's angles.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from igeom.core.errors import DomainError, Status

# For places in the grid's variables: the log of the metric's volume, and a Status.
Probe = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_BISECTIONS = 40
_SCAN = 48  # places along each axis, among which the inside is first sought
_PAST = 1e-4  # as a share of the grid: how far beyond a bound to ask why it is one
_TRULY_OUTSIDE = [
    Status.NOT_FINITE,
    Status.OUTSIDE_DOMAIN,
    Status.UNREACHABLE,
    Status.NOT_CONVEX,
    Status.DIVERGENT,
    Status.OTHER_BRANCH,
    Status.ON_EDGE,
]


@dataclass(frozen=True)
class Easing:
    """A map of 0 <= s <= 1 onto itself, whose slope is 0 at each end that is `slow`."""

    slow: tuple[bool, bool]

    @property
    def _angles(self) -> tuple[float, float]:
        return -np.pi / 2 * self.slow[0], np.pi / 2 * self.slow[1]

    def __call__(self, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With its slope."""
        if not any(self.slow):
            return s, np.ones_like(s)
        (first, last), rise = self._angles, sum(self.slow)
        angle = first + s * (last - first)
        return (np.sin(angle) - np.sin(first)) / rise, np.cos(angle) * (last - first) / rise

    def inverse(self, share: np.ndarray) -> np.ndarray:
        share, (first, last) = np.clip(share, 0, 1), self._angles
        if not any(self.slow):
            return share
        return (np.arcsin(np.sin(first) + share * sum(self.slow)) - first) / (last - first)


@dataclass(frozen=True)
class Chart:
    """For a lattice of some shape. Between the faces of its cells the bounds are straight."""

    shape: tuple[int, ...]
    easings: tuple[Easing, ...]
    span: np.ndarray  # of x
    faces: np.ndarray  # the x between columns of cells
    bounds: np.ndarray  # (2, faces), in two dimensions
    # For each axis, (2, cells along that side): True at an edge, and False at a wall of the grid.
    edges: tuple[np.ndarray, ...]

    def place(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The grid's variables at these points of the unit square, and the Jacobian there."""
        share, slope = self.easings[0](unit[..., 0])
        x, dx = self.span[0] + share * np.ptp(self.span), slope * np.ptp(self.span)
        if len(self.shape) == 1:
            return x[..., None], dx[..., None, None]
        column = np.minimum((unit[..., 0] * self.shape[0]).astype(int), self.shape[0] - 1)
        low, high = self.bounds_at(x)
        tilts = (np.diff(self.bounds) / np.diff(self.faces))[:, column]
        share, slope = self.easings[1](unit[..., 1])
        jacobian = (
            [dx, 0 * dx],
            [dx * (tilts[0] + share * (tilts[1] - tilts[0])), slope * (high - low)],
        )
        return np.stack([x, low + share * (high - low)], -1), np.moveaxis(
            np.array(jacobian), (0, 1), (-2, -1)
        )

    def bounds_at(self, x: np.ndarray) -> np.ndarray:
        return np.array([np.interp(x, self.faces, bound) for bound in self.bounds])

    def across(self, x: np.ndarray) -> np.ndarray:
        """The first unit coordinate."""
        return self.easings[0].inverse((x - self.span[0]) / np.ptp(self.span))

    def along(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The second."""
        low, high = self.bounds_at(x)
        return self.easings[1].inverse((y - low) / np.maximum(high - low, 1e-300))


class Region:
    """What lies inside a manifold, of a grid with these `limits` (2, dim) and cells.

    If a slice of it falls into pieces, as with a hole, the chart is that of the whole grid.
    """

    def __init__(
        self, probe: Probe, limits: np.ndarray, spacing: np.ndarray, seed: np.ndarray
    ) -> None:
        self.probe, self.limits, self.spacing, self.has_holes = probe, limits, spacing, False
        spine = seed[None] if len(seed) == 1 else self._spine(seed)
        inner, outward = spine[[0, -1]], np.outer([-1, 1], np.eye(len(seed))[0])
        if len(spine) > 1:
            outward = inner - spine[[1, -2]]
            outward /= np.abs(outward[:, :1])
        ends, self.ends_are_edges = self._exits(inner, outward, axis=0)
        self.spine = np.vstack([ends[0], spine, ends[1]])
        slow = self.ends_are_edges & self._are_singular(spine[len(spine) // 2], ends)
        self.across = Easing((bool(slow[0]), bool(slow[1])))

    def statuses(self, places: np.ndarray) -> np.ndarray:
        return np.zeros(places.shape[:-1], int) if self.has_holes else self.probe(places)[1]

    def chart(self, shape: tuple[int, ...]) -> Chart:
        span, ends = self.spine[[0, -1], 0], self.ends_are_edges[:, None]
        faces = span[0] + self.across(np.linspace(0, 1, shape[0] + 1))[0] * np.ptp(span)
        if len(shape) == 1:
            return Chart(shape, (self.across,), span, faces, np.zeros((2, 0)), (ends,))
        middles = np.c_[faces, np.interp(faces, *self.spine.T)]
        bounds, are_edges = self._slices(middles)
        exits = np.stack(np.broadcast_arrays(faces, bounds), axis=-1)
        slow = (are_edges & self._are_singular(middles, exits))[:, 1:-1].mean(axis=1) > 0.1
        easings = self.across, Easing((bool(slow[0]), bool(slow[1])))
        sides = are_edges[:, 1:] | are_edges[:, :-1]
        return Chart(shape, easings, span, faces, bounds, (ends.repeat(shape[1], 1), sides))

    def _are_singular(self, insides: np.ndarray, exits: np.ndarray) -> np.ndarray:
        """Whether the metric's volume changes sharply on the last of the way to each exit."""
        nearer, farther = (
            self.probe(exits + share * (insides - exits))[0] for share in (1e-5, 1e-3)
        )
        return ~(np.abs(nearer - farther) < 0.5)

    def _spine(self, seed: np.ndarray) -> np.ndarray:
        """The middles of slices of the inside, from nearly one end of it to nearly the other."""
        xs, ys = np.linspace(self.limits[0], self.limits[1], 2 * _SCAN + 1)[1::2].T
        scan = np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1)
        statuses = self.statuses(scan)
        inside = statuses == 0
        between = (inside.cumsum(axis=1) > 0) & (inside[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
        self.has_holes = bool(np.isin(statuses[between], _TRULY_OUTSIDE).any())
        inside |= self.has_holes
        middles = [
            np.median(column[held], axis=0)
            for column, held in zip(scan, inside, strict=True)
            if held.any()
        ]
        spine = self._centred(
            np.unique([*middles, seed], axis=0) if len(middles) < 2 else np.array(middles)
        )
        for _ in range(3):  # so that it heads into a corner
            if len(spine) < 2:
                break
            ends, outward = spine[[0, -1]], spine[[0, -1]] - spine[[1, -2]]
            exits, _ = self._exits(ends, outward / np.abs(outward[:, :1]), axis=0)
            first, last = self._centred(ends + 0.8 * (exits - ends))
            spine = np.vstack([first, spine, last])
            spine = spine[np.r_[True, np.diff(spine[:, 0]) > 1e-9 * self.spacing[0]]]
        return spine

    def _centred(self, places: np.ndarray) -> np.ndarray:
        return np.c_[places[:, 0], self._slices(places)[0].mean(axis=0)]

    def _slices(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of the second variable about each place, and which of them are edges."""
        exits, are_edges = self._exits(
            np.stack([places] * 2), np.array([[[0, -1.0]], [[0, 1.0]]]), axis=1
        )
        return exits[..., 1], are_edges

    def _exits(
        self, starts: np.ndarray, ways: np.ndarray, axis: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where rays leave the inside, towards either end of an axis; and whether at an edge.

        An edge may lie up to one cell beyond the grid.
        """
        limits = self.limits[:, axis].reshape(2, *[1] * (starts.ndim - 2))
        ways, to_wall = np.broadcast_to(ways, starts.shape), np.abs(limits - starts[..., axis])
        near, far = np.zeros_like(to_wall), to_wall + self.spacing[axis]

        def statuses_at(lengths: np.ndarray, rays: np.ndarray) -> np.ndarray:
            return self.statuses(starts[rays] + lengths[rays][:, None] * ways[rays])

        blocked = (statuses_at(far, np.ones(far.shape, bool)) != 0).reshape(far.shape)
        if blocked.any():
            for _ in range(_BISECTIONS):
                middle, inside = (near + far) / 2, np.zeros_like(blocked)
                inside[blocked] = statuses_at(middle, blocked) == 0
                near, far = np.where(inside, middle, near), np.where(inside, far, middle)
        # Where only rounding ends the inside, that is no edge, and no mass may go there.
        are_edges = blocked.copy()
        past = far + _PAST * np.ptp(self.limits[:, axis])
        are_edges[blocked] = np.isin(statuses_at(past, blocked), _TRULY_OUTSIDE)
        lengths = np.where(are_edges, near, np.where(blocked, np.minimum(near, to_wall), to_wall))
        return starts + lengths[..., None] * ways, are_edges


def refuse_holes(statuses: np.ndarray) -> None:
    """For the nodes of a lattice. A few may fail, beside an edge; a whole cell may not."""
    if (lost := (statuses == int(Status.LOST_DIGITS)).all(axis=-1)).any():
        raise DomainError(f"On {lost.sum()} cells of the grid {Status.LOST_DIGITS.message}")
