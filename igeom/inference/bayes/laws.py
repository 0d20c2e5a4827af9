"""A conjugate law, exp(weight (mean . theta - psi(theta))) d theta, however it is computed.

All is in the family's working coordinates. A number comes with a bound on its error.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import is_eager
from igeom.core.compiling import run_compiled
from igeom.core.conjugate import Conjugate
from igeom.core.errors import UsageError
from igeom.core.family import Family
from igeom.families.combining import Linear, Product
from igeom.inference.bayes.closed_forms import formula_for
from igeom.inference.bayes.cubature import MOST_DIMENSIONS
from igeom.inference.bayes.numerical import Numerical
from igeom.numerics.batching import map_rows
from igeom.numerics.linalg import EPS, dot


class Closed(eqx.Module):
    family: Family
    weight: Array
    mean: Array

    def log_normalizer(self) -> tuple[Array, Array]:
        return run_compiled(_log_normalizer, None, self)

    def log_average(self, t: Array) -> tuple[Array, Array]:
        """Of exp(theta . t - psi), for each row of statistics."""
        return run_compiled(_log_average, None, self, t)

    def draw(self, key: Array, count: int) -> Array:
        return run_compiled(_draw, count, self, key)


def _formula(law: Closed) -> Any:
    formula = formula_for(law.family)
    assert formula is not None
    return formula(law.family, law.weight, law.mean)


def _log_normalizer(_: None, law: Closed) -> tuple[Array, Array]:
    terms = _formula(law).terms
    slopes = jax.grad(lambda mean: _formula(Closed(law.family, law.weight, mean)).terms.sum())(
        law.mean
    )
    return terms.sum(), EPS * (jnp.abs(terms).sum() + dot(jnp.abs(slopes), jnp.abs(law.mean)))


def _log_average(_: None, law: Closed, t: Array) -> tuple[Array, Array]:
    def with_one_more(t: Array) -> tuple[Array, Array]:
        weight = law.weight + 1
        return _log_normalizer(
            None, Closed(law.family, weight, (law.weight * law.mean + t) / weight)
        )

    (after, errors), (before, error) = (
        map_rows(with_one_more, (t,), t.shape[:1], t.shape[1]),
        _log_normalizer(None, law),
    )
    return after - before, errors + error


def _draw(count: int, law: Closed, key: Array) -> Array:
    return _formula(law).draw(key, count)


class Joined(eqx.Module):
    """The law of a product's parameters is the product of those of its parts."""

    parts: tuple[Any, ...]
    cuts: tuple[int, ...] = eqx.field(static=True)

    def log_normalizer(self) -> tuple[Array, Array]:
        return _added([part.log_normalizer() for part in self.parts])

    def log_average(self, t: Array) -> tuple[Array, Array]:
        pieces = jnp.split(t, self.cuts, axis=1)
        return _added([part.log_average(t) for part, t in zip(self.parts, pieces, strict=True)])

    def draw(self, key: Array, count: int) -> Array:
        keyed = zip(self.parts, jax.random.split(key, len(self.parts)), strict=True)
        return jnp.column_stack([part.draw(key, count) for part, key in keyed])


def _added(each: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    return jax.tree.map(lambda *terms: sum(terms), *each)


Law = Closed | Joined | Numerical


def check_conjugacy(family: Family) -> None:
    """Refuse a family whose law cannot be computed, before any work is done."""
    family = _plain(family)
    if isinstance(family, Product):
        for part in family.parts:
            check_conjugacy(part)
    elif formula_for(family) is None and len(family.start) > MOST_DIMENSIONS:
        raise UsageError(
            f"The conjugate prior of {family!r} has no closed form, and cubature takes at most "
            f"{MOST_DIMENSIONS} parameters, not {len(family.start)}. Use fit, with penalty= for a "
            "normal prior; or give ig.log_prob to a sampler."
        )
    elif formula_for(family) is None and not is_eager():
        raise UsageError(
            "This posterior is found by adaptive cubature, so call it outside jit, vmap and grad."
        )


def law_of(family: Family, weight: Array, mean: Array, earlier: Law | None = None) -> Law:
    """`earlier` is the law from which the data have led to this one."""
    family = _plain(family)
    if isinstance(family, Product):
        cuts = tuple(np.cumsum([len(part.start) for part in family.parts])[:-1].tolist())
        before = earlier.parts if isinstance(earlier, Joined) else (None,) * len(family.parts)
        pieces = zip(family.parts, jnp.split(mean, cuts), before, strict=True)
        return Joined(tuple(law_of(part, weight, mean, old) for part, mean, old in pieces), cuts)
    if formula_for(family):
        return Closed(family, weight, mean)
    by_psi = Conjugate(family) if family.given_by_entropy else family
    return Numerical(
        by_psi, float(weight), np.asarray(mean), earlier if isinstance(earlier, Numerical) else None
    )


def _plain(family: Family) -> Family:
    """A linear change leaves the working coordinates as they are."""
    return _plain(family.base) if isinstance(family, Linear) else family
