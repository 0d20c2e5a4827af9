"""Progress of long jobs, shown only on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import is_traced
from igeom.numerics.batching import Spread, on_each_device, spread_of

_ACCELERATOR_BLOCKS = 256  # so many of a CPU's blocks are needed to fill a GPU
_terminal = threading.Lock()


def watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress(
    label: str, total: float | None, after: float = 0
) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the amount done so far.

    The bar appears `after` that many seconds, unless a larger job is already showing its own.
    """
    if not watched() or not _terminal.acquire(blocking=False):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, delay = bar.add_task(label, total=total), threading.Timer(after, bar.start)
    try:
        delay.start() if after else bar.start()
        yield lambda done: bar.update(task, completed=done)
    finally:
        _terminal.release()
        delay.cancel()
        if delay.is_alive():
            delay.join()
        if bar.live.is_started:
            bar.stop()


def in_blocks(label: str, job: Callable[..., Any], rows: Any, block: int) -> Any:
    """job(*rows), which treats the entries of their first axis apart. If watched, in blocks.

    Where rows are sharded, each device gives a block of its own, so that none has to move.
    """
    total, spread = len(jax.tree.leaves(rows)[0]), spread_of(rows, 1)
    devices = spread.devices if spread else 1
    block *= 1 if jax.default_backend() == "cpu" else _ACCELERATOR_BLOCKS
    share = total // devices
    if total % devices or total <= 2 * block or is_traced(rows) or not watched():
        return job(*rows)
    block = -(-block // devices)
    results = []
    with progress(label, share) as report:
        for begin in range(0, share, block):
            results.append(job(*_block_of(rows, begin, block, spread)))
            jax.block_until_ready(results[-1])
            report(begin + block)
    return _joined(results, share, spread)


@partial(jax.jit, static_argnums=(2, 3))
def _block_of(rows: Any, begin: int, block: int, spread: Spread | None) -> Any:
    def take(begin: Array, rows: Any) -> Any:
        """The last block repeats the last row, so that all have one shape and compile once."""
        return jax.tree.map(lambda a: a[jnp.minimum(begin + jnp.arange(block), len(a) - 1)], rows)

    return on_each_device(take, spread, begin, rows)


@partial(jax.jit, static_argnums=(1, 2))
def _joined(results: list[Any], share: int, spread: Spread | None) -> Any:
    def join(_: None, results: list[Any]) -> Any:
        return jax.tree.map(lambda *parts: jnp.concatenate(parts)[:share], *results)

    return on_each_device(join, spread, None, results)
