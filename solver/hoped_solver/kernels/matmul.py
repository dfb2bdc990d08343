"""The innermost loop of a matrix product, unrolled so that a submatrix of the result stays in registers."""

from collections.abc import Callable
from itertools import product
from typing import Any

from numba import types
from numba.core import cgutils

from hoped_solver.kernels.simd import Register, broadcast, fused, intrinsic, loaded, stored


def submatrix_adder(rows: int, registers: int) -> Callable[..., None]:
    """A function that does c += a b on so many rows and registers of c. a[i, k] lies at i down + k across."""

    @intrinsic
    def add_submatrix(_: Any, c: Any, width: Any, a: Any, down: Any, across: Any, depth: Any, b: Any) -> Any:
        register, word = Register(c.dtype), types.int64

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            c, width, a, down, across, depth, b = args
            kind = context.get_value_type(register)

            def at(base: Any, *steps: tuple[Any, Any]) -> Any:
                for count, stride in steps:
                    count = context.get_constant(word, count) if isinstance(count, int) else count
                    base = builder.gep(base, [builder.mul(count, stride)])
                return base

            step = context.get_constant(word, register.lanes)
            addresses = {(i, j): at(c, (i, width), (j, step)) for i, j in product(range(rows), range(registers))}
            sums = {
                key: cgutils.alloca_once_value(builder, loaded(builder, address, kind))
                for key, address in addresses.items()
            }
            with cgutils.for_range(builder, depth) as loop:
                rights = [loaded(builder, at(b, (loop.index, width), (j, step)), kind) for j in range(registers)]
                for i in range(rows):
                    left = broadcast(builder, at(a, (loop.index, across), (i, down)), kind)
                    for j, right in enumerate(rights):
                        builder.store(fused(builder, left, right, builder.load(sums[i, j])), sums[i, j])
            for key, address in addresses.items():
                stored(builder, address, builder.load(sums[key]))

        return types.void(c, word, a, word, word, word, b), emit

    return add_submatrix
