"""Batches of matrices on a CPU, without the deadlock of JAX 0.10.

Its LAPACK routines hand a large batch to the pool of threads that they themselves run in, and wait.
With as many such calls at once as there are cores, the process hangs for good. A user's formula can
hold any of them, so each is compiled here to a loop over batches too small to be handed on.
"""

import math
from functools import partial
from typing import Any

import jax
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

_ROUTINES = """cholesky eig eigh geqp3 geqrf hessenberg householder_product lu ormqr schur svd
    triangular_solve tridiagonal tridiagonal_solve""".split()
_HANDED_ON = 200_000  # jaxlib's limit, on its count of the operations in a batch
_DEAREST = 32  # no routine counts more operations for each entry and column


def keep_batches_small() -> None:
    """JAX shows no public way to its present rules, but the releases that need this are final."""
    if jax.__version_info__[:2] != (0, 10):
        return
    from jax._src.interpreters.mlir import _platform_specific_lowerings

    for primitive, entry in list(_platform_specific_lowerings["cpu"].items()):
        if primitive.name in _ROUTINES:
            mlir.register_lowering(primitive, partial(_lower, primitive, entry.rule), "cpu")


def _lower(primitive: Primitive, rule: Any, context: Any, *operands: Any, **settings: Any) -> Any:
    shapes = [operand.shape for operand in context.avals_in]
    matrices = max(shapes, key=len)
    batch, sizes = matrices[:-2], [size for shape in shapes for size in shape]
    is_sharded = getattr(context.module_context.axis_context, "num_devices", 1) > 1
    is_sharded |= any(any(operand.sharding.spec) for operand in context.avals_in)
    if is_sharded or not all(isinstance(size, int) and size for size in sizes):
        return rule(context, *operands, **settings)
    entries = max(math.prod(shape[len(batch) :]) for shape in shapes)
    width = max(1, _HANDED_ON // (_DEAREST * entries * min(matrices[-2:])))
    if math.prod(batch) <= width:
        return rule(context, *operands, **settings)

    def in_parts(*operands: Array) -> Any:
        rows = [a.reshape(-1, *a.shape[len(batch) :]) for a in operands]
        found = lax.map(lambda row: primitive.bind(*row, **settings), rows, batch_size=width)
        return jax.tree.map(lambda a: a.reshape(batch + a.shape[1:]), found)

    return mlir.lower_fun(in_parts, primitive.multiple_results)(context, *operands)
