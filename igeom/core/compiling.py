"""Compiled code, found by the structure of a call and kept within a budget.

JAX keeps every executable for good. Each takes up to 40 MB and 400 memory maps, and Linux aborts a
process at 65,530 maps. So the code that was used least recently is let go.
"""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

from igeom.core.arrays import is_eager
from igeom.core.progress import progress
from igeom.numerics import lapack

lapack.keep_batches_small()

# JAX 0.10's fusion emitters double the time to compile, which only long batches repay.
COMPILER_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
MAX_OPERATIONS = 300_000  # in all the code that is kept: about 1.4 GB
_LEAST_OPERATIONS = 2000  # what the smallest executable counts for


@dataclass
class _Kept:
    nested: Any
    outermost: Any  # only this one may pass options to the compiler; the two share their trace
    operations: int
    last_use: int


_kept: dict[Any, _Kept] = {}
_lock, _uses = threading.Lock(), itertools.count()


def signature(tree: Any) -> tuple[Any, tuple[Any, ...]]:
    """All that compiled code depends on: the structure, and the type of each array."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(map(jax.typeof, leaves))


def run_compiled(
    function: Callable[..., Any], static: Any, *arguments: Any, long_batch: bool = False
) -> Any:
    """function(static, *arguments), where `static` is hashable and the rest are pytrees."""
    leaves, structure = jax.tree.flatten(arguments)
    key = function, static, long_batch, structure, tuple(map(jax.typeof, leaves))
    if kept := _kept.get(key):
        kept.last_use = next(_uses)
        return (kept.outermost if is_eager() else kept.nested)(*leaves)

    def of_leaves(*leaves: Any) -> Any:
        return function(static, *jax.tree.unflatten(structure, leaves))

    options = {} if long_batch else COMPILER_OPTIONS
    nested, outermost = jax.jit(of_leaves), jax.jit(of_leaves, compiler_options=options)
    with progress("Compiling", None, after=2):
        if is_eager():
            _compile_aside(outermost.lower(*leaves))
        result = (outermost if is_eager() else nested)(*leaves)
    operations = _operations(nested.trace(*leaves).jaxpr.jaxpr, {})
    with _lock:
        _kept[key] = _Kept(nested, outermost, max(operations, _LEAST_OPERATIONS), next(_uses))
        while len(_kept) > 1 and sum(k.operations for k in _kept.values()) > MAX_OPERATIONS:
            del _kept[min(_kept.items(), key=lambda item: item[1].last_use)[0]]
    return result


def _compile_aside(lowered: Any) -> None:
    """In another thread, so that this one hears Ctrl-C. JAX keeps the code for the call."""
    worker = ThreadPoolExecutor(1)
    try:
        worker.submit(lowered.compile).result()
    finally:
        worker.shutdown(wait=False)


def _operations(program: Any, counted: dict[int, int]) -> int:
    """A function counts at each place that calls it, since the compiler copies it there."""
    if id(program) not in counted:
        inner = [each for equation in program.eqns for each in jaxprs_in_params(equation.params)]
        counted[id(program)] = len(program.eqns) + sum(_operations(p, counted) for p in inner)
    return counted[id(program)]
