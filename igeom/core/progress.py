"""Progress of long jobs, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp

from igeom.core.arrays import is_traced


def watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the amount done so far."""
    if not watched():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


def in_blocks(label: str, job: Callable[..., Any], rows: Any, block: int) -> Any:
    """job(*rows), which treats the entries of their first axis apart. If watched, in blocks."""
    total = len(jax.tree.leaves(rows)[0])
    if total <= 2 * block or is_traced(rows) or not watched():
        return job(*rows)
    results = []
    with progress(label, total) as report:
        for begin in range(0, total, block):
            chosen = jnp.minimum(begin + jnp.arange(block), total - 1)  # one shape, compiled once
            results.append(job(*jax.tree.map(lambda leaf, chosen=chosen: leaf[chosen], rows)))
            jax.block_until_ready(results[-1])
            report(begin + block)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[:total], *results)
