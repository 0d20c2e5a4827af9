"""What `fit` says when it finds no estimate."""

import jax.numpy as jnp
import pytest

import igeom as ig
from igeom.core.errors import Status
from igeom.inference import fitting


def test_an_outcome_that_never_occurs_puts_the_estimate_on_the_edge():
    with pytest.raises(ig.DomainError, match=r"^The estimate is on the edge"):
        ig.fit(ig.families.get("categorical", k=3), [0, 1, 1, 0])


@pytest.mark.slow
def test_on_a_table_the_column_at_its_end_is_named():
    with pytest.raises(ig.DomainError, match=r"^The estimate is on the edge.*column 1"):
        ig.fit(ig.from_table([[0, 0], [1, 0], [2, 1]]), [0, 1, 1])


def fail_with(monkeypatch, status):
    monkeypatch.setattr(fitting, "attempt", lambda *_, **__: ((None, None), jnp.array(status)))


def test_a_mean_that_no_member_has_is_evidence(monkeypatch):
    fail_with(monkeypatch, Status.UNREACHABLE)
    with pytest.raises(ig.DomainError, match=r"^The estimate does not exist: no member.*\[1.5\]"):
        ig.fit(ig.families.get("poisson"), [1, 2])


@pytest.mark.parametrize("data", [[1.0, 2], [2.0, 2]])
@pytest.mark.parametrize(
    ("status", "error", "words"),
    [
        (Status.STALLED, ig.ConvergenceError, "the solver stalled"),
        (Status.ILL_CONDITIONED, ig.DomainError, Status.ILL_CONDITIONED.message),
        (Status.LOST_DIGITS, ig.DomainError, Status.LOST_DIGITS.message),
        (Status.BAD_START, ig.DomainError, Status.BAD_START.message),
    ],
)
def test_no_other_failure_is_taken_for_evidence(monkeypatch, data, status, error, words):
    fail_with(monkeypatch, status)
    with pytest.raises(error) as raised:
        ig.fit(ig.families.get("poisson"), data)
    assert words in str(raised.value)
    assert not any(text in str(raised.value) for text in ("not exist", "max_steps", "solver="))
