"""One SIMD register as a numba value, and the few instructions that the kernels need.

numba's vectoriser keeps a row of sums in memory. Held in registers, the same loops run several times as fast.
LLVM maps these vectors to whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic as untyped_intrinsic
from numba.extending import models, register_model

from hoped_solver.kernels.jit import kernel

intrinsic: Callable[[Any], Callable[..., Any]] = untyped_intrinsic

REGISTER_BITS = (
    512 if "+avx512f" in (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES) else 256
)


class Register(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = REGISTER_BITS // dtype.bitwidth
        super().__init__(f"Register({self.lanes} x {dtype})")


@register_model(Register)
class RegisterModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, register: Register) -> None:
        element = manager.lookup(register.dtype).get_value_type()
        super().__init__(manager, register, ir.VectorType(element, register.lanes))


def loaded(builder: Any, place: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=4)


def stored(builder: Any, place: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(place, value.type.as_pointer()), align=4)


def broadcast(builder: Any, place: Any, kind: Any) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(kind(None), builder.load(place), index(0))
    return builder.shuffle_vector(first, kind(None), ir.VectorType(index, kind.count)(None))


def fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic
def pointer(_: Any, address: Any, like: Any) -> Any:
    """An address as a pointer to elements of the array `like`'s type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(like.dtype)(types.int64, like), emit


@intrinsic
def shifted(_: Any, base: Any, offset: Any) -> Any:
    """The pointer `offset` elements after `base`."""
    return base(base, types.int64), lambda context, builder, signature, args: builder.gep(args[0], [args[1]])


@intrinsic
def lanes(_: Any, base: Any) -> Any:
    """How many of the pointer's elements fill a register."""
    return types.int64(base), lambda context, *_: context.get_constant(types.int64, Register(base.dtype).lanes)


@intrinsic
def zeros(_: Any, base: Any) -> Any:
    """A register of zeros of the pointer's type."""
    register = Register(base.dtype)
    return register(base), lambda context, *_: context.get_constant_null(register)


@intrinsic
def load(_: Any, base: Any, offset: Any) -> Any:
    register = Register(base.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return loaded(builder, builder.gep(args[0], [args[1]]), context.get_value_type(register))

    return register(base, types.int64), emit


@intrinsic
def store(_: Any, base: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored(builder, builder.gep(args[0], [args[1]]), args[2])

    return types.void(base, types.int64, Register(base.dtype)), emit


@intrinsic
def spread(_: Any, base: Any, offset: Any) -> Any:
    """One element in every lane."""
    register = Register(base.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, builder.gep(args[0], [args[1]]), context.get_value_type(register))

    return register(base, types.int64), emit


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, fused where the processor can."""
    return a(a, a, a), lambda context, builder, signature, args: fused(builder, *args)


@intrinsic
def prefetch(_: Any, base: Any, offset: Any) -> Any:
    """Start to bring a cache line in. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        place = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        builder.call(function, [place, word(0), word(3), word(1)])

    return types.void(base, types.int64), emit


@kernel
def prefetch_element(array: Any, element: int) -> None:
    """`prefetch` for a contiguous array, counting its elements in their order in memory."""
    prefetch(pointer(np.int64(array.ctypes.data), array), np.int64(element))


@intrinsic
def ticket(_: Any, counter: Any) -> Any:
    """The first element of an array of int64, which then rises by one. No two threads get the same."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", place, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), emit
