"""The family over a finite list of states, each a row of a table."""

from functools import cache, partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from igeom.core.arrays import aligned, as_float64, as_numbers, host_array, is_traced, row_labels
from igeom.core.blocks import in_host_memory
from igeom.core.errors import DomainError, Status, UsageError, require
from igeom.core.frames import Frame
from igeom.core.points import Mean
from igeom.families.annealing import anneal
from igeom.families.columns import Columns, column_label
from igeom.families.infeasible import explain
from igeom.families.thinning import from_sample
from igeom.numerics import sampling, tables
from igeom.numerics.batching import spread_of
from igeom.numerics.convex import Derivatives
from igeom.numerics.linalg import EPS, dot
from igeom.numerics.special import log_sum_exp

_AGREEMENT = 3e-11  # in standard deviations, between a target and a relation among the columns


class Table(Columns):
    """An observation is the number of a row."""

    shards: int = eqx.field(static=True)
    anneals: bool = eqx.field(static=True)  # it has a log prior or errors, so it may be too cold
    keeps_digits = True

    def log_weights(self, x: Array) -> Array:
        return self.features @ (x * self.active) + self.log_prior

    def potential(self, x: Array) -> Array:
        return self.peak + log_sum_exp(self.log_weights(x)) + dot(1 - self.active, x * x) / 2

    def probabilities(self, x: Array) -> tuple[Array, Array]:
        """Of the rows, with the log of their normalizer."""
        log_weights = self.log_weights(x)
        top = lax.stop_gradient(log_weights.max())
        weights = lax.optimization_barrier(jnp.exp(log_weights - top))  # computed once
        return weights / weights.sum(), self.peak + top + jnp.log(weights.sum())

    def mean(self, x: Array) -> Array:
        return self.probabilities(x)[0] @ self.features * self.active + (1 - self.active) * x

    def derivatives(self, x: Array) -> Derivatives:
        (p, psi), idle = self.probabilities(x), 1 - self.active
        mean = p @ self.features
        spread = tables.scatter_matrix(self.features, p, mean, self.shards)
        hessian = (spread + spread.T) / 2 * jnp.outer(self.active, self.active) + jnp.diag(idle)
        return psi + dot(idle, x * x) / 2, mean * self.active + idle * x, hessian

    @property
    def start(self) -> Array:
        return jnp.zeros_like(self.active)

    @property
    def solver(self) -> Any:
        return _hessian_free() if len(self.active) > tables.WIDE else None

    def guess(self, y: Array) -> Array:
        table, stride = lax.stop_gradient(self), tables.sample_stride(self.features, self.shards)
        if self.solver is None and self.anneals:
            return anneal(table.tempered, y, jnp.nan_to_num(table.stiffness(y)))
        if self.solver is None and stride > 1:
            thinned = table.features[::stride], table.log_prior[::stride]
            sample = eqx.tree_at(lambda t: (t.features, t.log_prior), table, thinned)
            return from_sample(sample, table.mean, y)
        return self.start

    def tempered(self, beta: Array) -> "Table":
        return eqx.tree_at(lambda table: table.log_prior, self, beta * self.log_prior)

    def stiffness(self, y: Array) -> Array:
        return self.peak - Table.least_entropy(self)

    def health(self) -> Array:
        finite = jnp.isfinite(self.high - self.low).all() & jnp.all(self.log_prior < jnp.inf)
        return require(finite, Status.BAD_SETTINGS)

    def reaches(self, y: Array) -> Array:
        mean = self.frame.to_shown(Mean, y).value
        return jnp.all((self.low == self.high) | ((self.low < mean) & (mean < self.high)))

    def least_entropy(self) -> Array:
        return self.peak + jnp.min(jnp.where(self.log_prior > -jnp.inf, self.log_prior, jnp.inf))

    def why_unreachable(self, mean: Mean) -> str | None:
        return explain(self, mean, build_table)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return ()

    def statistics(self, observation: Array) -> Array:
        return self.features[observation.astype(int)] * self.active

    def log_base(self, observation: Array) -> Array:
        row = observation.astype(int)
        listed = (row == observation) & (row >= 0) & (row < len(self.log_prior))
        return jnp.where(listed, self.peak + self.log_prior[row], -jnp.inf)

    def mean_log_base(self, theta: Array) -> Array:
        used = self.log_prior > -jnp.inf
        return self.peak + self.probabilities(theta)[0] @ jnp.where(used, self.log_prior, 0)

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return sampling.choose(key, self.log_weights(x), count)

    def __repr__(self) -> str:
        names = f" {self.names}" if self.names else ""
        return f"<family over {len(self.log_prior)} states, with {self.dim} statistics{names}>"


class Labels(NamedTuple):
    """What a DataFrame calls its rows and its columns."""

    rows: Any = None
    columns: tuple[Any, ...] | None = None


def from_table(features: Any, prior: Any = None, *, log_prior: Any = None) -> Table:
    """The family p(i) = prior[i] exp(theta . features[i] - psi(theta)) over the rows of a table.

    Args:
        features: an array or a DataFrame, with a row for each state. Columns may be redundant.
        prior: a weight for each row, 1 by default. Zeros are allowed, and it is not normalised.
            A Series is aligned by its index.
        log_prior: its logarithm, in its place, for weights beyond the range of float64.
    """
    numbers, labels = read_features(features)
    arrays = numbers, read_prior(features, len(numbers), prior, log_prior)
    if jax.sharding.get_abstract_mesh().explicit_axes:  # whose types cannot place a sum over rows
        arrays = jax.sharding.reshard(arrays, PartitionSpec())
    table = build_table(*arrays, labels, anneals=log_prior is not None)
    with jax.ensure_compile_time_eval():
        if is_traced(table) or table.active.all():
            return table
        # Geometry must not see the stand-ins. One stays if every column is constant.
        kept = np.flatnonzero(table.active) if table.active.any() else np.arange(1)
        matrix, inverse, offset, relations = table.frame.dense(table.dim)
        frame = Frame(matrix[:, kept], inverse[kept], offset, relations)
        changes = table.features[:, kept], table.active[kept], frame
    return eqx.tree_at(lambda t: (t.features, t.active, t.columns), table, changes)


def build_table(
    features: Any,
    log_prior: Array,
    labels: Labels | None = None,
    errors: Array | None = None,
    anneals: bool = False,
    centre: Any = 0.0,
) -> Table:
    """As `from_table`, but redundant columns keep their places, which saves a copy.

    A column whose target has one of these `errors` is not redundant, whatever it holds. Each
    column is measured from the point of its range that is nearest its `centre`.
    """
    rows, names = labels or Labels()
    with jax.ensure_compile_time_eval():
        table, on_host = _private_copy(features)
        dim, shards = table.shape[1], tables.row_shards(table)
        table = table if dim else jnp.zeros((len(table), 1))
        log_prior, peak, used = _below_peak(log_prior)
        low, high = tables.column_ranges(lax.stop_gradient(table), used, shards)
        if not is_traced(low) and not (finite := np.isfinite(np.asarray(high - low))).all():
            column = int(np.argmin(finite))
            size = jnp.nan_to_num(jnp.abs(table[:, column]), nan=jnp.inf, posinf=jnp.inf)
            row = int(jnp.argmax(jnp.where(used > 0, size, 0)))
            name = row if rows is None else rows[row : row + 1].tolist()[0]
            raise DomainError(
                f"In row {name!r}, {column_label(names, column)} is {table[row, column]}. "
                "Correct it, drop the row, or give it the prior 0."
            )

        origin, scale = _units(table, used, low, high, centre)
        table = _rescaled(table, on_host if dim else None, used, origin, scale)
        frame, active = Frame(scale, 1 / scale, origin), jnp.ones(len(scale))
        if is_traced(table) or not tables.clearly_independent(table, used):
            noise = EPS * jnp.maximum(-low, high) / scale
            blur = jnp.zeros(len(scale)) if errors is None or not dim else errors / scale
            basis = tables.span_of(*lax.stop_gradient((table, used, noise, blur)), shards)
            whiten = is_traced((table, basis)) or bool(basis.collinear)
            frame, forward = _reduced_frame(basis, origin, scale, dim)
            table, active = table @ forward if whiten else table, basis.kept.astype(float)
        return Table(
            table, log_prior, peak, active, frame, low[:dim], high[:dim], names, shards, anneals
        )


def read_features(features: Any) -> tuple[Any, Labels]:
    """As a matrix of floats, not copied if it is one, and its labels."""
    rows = row_labels(features)
    names = tuple(features.columns) if hasattr(features, "columns") else None
    if names is not None:
        for column, (_, values) in enumerate(features.items()):
            if values.dtype.kind not in "biuf":
                raise UsageError(
                    f"{column_label(names, column)} does not hold numbers. Drop it, or turn it "
                    "into indicators with pandas.get_dummies."
                )
        features = features.to_numpy(dtype=float)
    features = as_numbers(features, "features", copy=False)
    if features.ndim not in (1, 2) or not len(features):
        raise UsageError(f"features needs a row for each state, but has shape {features.shape}.")
    return features[:, None] if features.ndim == 1 else features, Labels(rows, names)


def _private_copy(features: Any) -> tuple[Array, np.ndarray | None]:
    """With the NumPy array that holds it, if one does: its large pages fill three times sooner."""
    if is_traced(features):
        return features, None
    if spread := spread_of(features, 0):  # the compiler, not the array's type, is to place the sums
        mesh = Mesh(spread.mesh.devices, spread.mesh.axis_names)
        sharding = NamedSharding(mesh, PartitionSpec(spread.axes))
        return jnp.copy(jax.device_put(features, sharding)), None
    if not in_host_memory(features):
        return jax.device_put(features, may_alias=False), None
    np.copyto(copy := host_array(features.shape), features)
    return jax.device_put(copy), copy


def read_prior(features: Any, rows: int, prior: Any, log_prior: Any) -> Array:
    """The log of the prior, from whichever was given."""
    if prior is not None and log_prior is not None:
        raise UsageError("Give either prior or log_prior, not both.")
    name, given = ("prior", prior) if log_prior is None else ("log_prior", log_prior)
    with jax.ensure_compile_time_eval():
        given = jnp.ones(rows) if given is None else aligned(given, features, name)
        given = as_float64(given, name)
        if given.shape != (rows,):
            raise UsageError(f"The table has {rows} rows, but the {name} has shape {given.shape}.")
        logs, valid = _checked_logs(given, name == "prior")
        if not is_traced(valid) and not valid:
            raise DomainError(
                "The prior must be finite and not negative, and positive somewhere. For weights "
                "that overflow, give their logarithms as log_prior."
                if name == "prior"
                else "log_prior must hold numbers or -inf, and not only -inf."
            )
    return logs


@partial(jax.jit, static_argnums=1)
def _checked_logs(given: Array, take_logs: bool) -> tuple[Array, Array]:
    if take_logs:
        given = jnp.where(given == 0, -jnp.inf, jnp.log(jnp.where(given == 0, 1, given)))
    return given, jnp.all(given < jnp.inf) & jnp.any(given > -jnp.inf)


@jax.jit
def _below_peak(log_prior: Array) -> tuple[Array, Array, Array]:
    """log_prior less its greatest entry; that entry; and 1 for each row that has any weight."""
    peak = lax.stop_gradient(log_prior.max())
    return log_prior - peak, peak, (log_prior > -jnp.inf).astype(float)


@jax.jit
def _units(table: Array, used: Array, low: Array, high: Array, centre: Any) -> tuple[Array, Array]:
    """Measured from the point of its range nearest `centre`, a column keeps its digits there."""
    origin = jnp.clip(centre, low, high)
    scale = jnp.where(high > low, high - low, jnp.where(origin == 0, 1, jnp.abs(origin)))
    if table.shape[1] > tables.WIDE:  # a solver without the Hessian needs equal variances
        unit = jnp.where(used[:, None] > 0, (lax.stop_gradient(table) - origin) / scale, 0)
        spread = jnp.std(unit, axis=0, where=used[:, None] > 0)
        scale *= jnp.where(spread > 0, spread, 1)
    return origin, jnp.ldexp(1.0, jnp.frexp(scale)[1])  # a power of two divides exactly


def _rescaled(
    table: Array, on_host: np.ndarray | None, used: Array, origin: Array, scale: Array
) -> Array:
    """In the place of `table`, and 0 in the rows that have no weight."""
    if on_host is None or is_traced((used, origin, scale)):
        return _rescaled_on_device(table, used, origin, scale)
    origin, scale, unused = jax.device_get((origin, scale, used == 0))
    on_host[unused] = origin
    if origin.any():
        on_host -= origin
    on_host /= scale
    return jax.device_put(on_host)


@partial(jax.jit, donate_argnums=0)
def _rescaled_on_device(table: Array, used: Array, origin: Array, scale: Array) -> Array:
    return jnp.where(used[:, None] > 0, (table - origin) / scale, 0)


@partial(jax.jit, static_argnums=3)
def _reduced_frame(
    basis: tables.Span, origin: Array, scale: Array, dim: int
) -> tuple[Frame, Array]:
    """The frame of the kept columns, whitened if they need it, and the matrix that makes them."""
    forward = jnp.where(basis.collinear, basis.whitener, jnp.diag(basis.kept))
    back = jnp.where(basis.collinear, basis.unwhitener, jnp.diag(basis.kept))
    matrix, inverse = scale[:, None] * (back @ basis.weights).T, forward.T / scale
    slack = _AGREEMENT * jnp.where(basis.spread > 0, basis.spread, 1e-2)
    relations = (jnp.eye(len(scale)) - basis.weights).T / scale / slack[:, None]
    offset = origin + scale * basis.constants
    return Frame(matrix[:dim], inverse[:, :dim], offset[:dim], relations[:dim, :dim]), forward


@cache
def _hessian_free() -> Any:
    import optax

    return optax.lbfgs(memory_size=20)
