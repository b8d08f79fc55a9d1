"""A few lines of sugar for writing portable LLVM vector code from Python.

numba's own vectoriser cannot keep a tile of a matrix product in registers. Here Python loops
unroll the tile while the kernel compiles, and LLVM maps the vectors to whatever the CPU has.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

Value = Any  # an llvmlite value
FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)


def native_lanes() -> int:
    """Floats to a vector: 16 with AVX-512, else 8 (one AVX2 register, or two of NEON's)."""
    features = config.CPU_FEATURES
    if features is None:
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot tell on some ARM systems
            features = ""
    return 16 if "+avx512f" in features else 8


class Emitter:
    """Emits operations on vectors of `lanes` floats. Addresses are plain 64-bit integers."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder = builder
        self.lanes = lanes
        self.floats = ir.VectorType(FLOAT, lanes)
        self.ints = ir.VectorType(INT32, lanes)

    def constant(self, value: float) -> Value:
        """`value` in every lane."""
        return ir.Constant(self.floats, [float(value)] * self.lanes)

    def by_lane(self, value: Callable[[int], int]) -> Value:
        """Constant integers, each a function of its lane's number."""
        return ir.Constant(self.ints, [value(lane) for lane in range(self.lanes)])

    def permute(self, vector: Value, source: Callable[[int], int]) -> Value:
        """Lane i of the result is lane `source(i)` of `vector`."""
        return self.builder.shuffle_vector(vector, vector, self.by_lane(source))

    def splat(self, scalar: Value) -> Value:
        """A run-time scalar in every lane; an integer is cut to 32 bits."""
        if scalar.type == INT64:
            scalar = self.builder.trunc(scalar, INT32)
        empty = ir.Constant(ir.VectorType(scalar.type, self.lanes), None)
        first = self.builder.insert_element(empty, scalar, INT32(0))
        return self.permute(first, lambda _: 0)

    def offset(self, address: Value, index: Value, size: int) -> Value:
        """The address of item `index`, for items of `size` bytes."""
        index = INT64(index) if isinstance(index, int) else index
        return self.builder.add(address, self.builder.mul(index, INT64(size)))

    def _pointer(self, kind: Any, address: Value, index: Value) -> Value:
        index = INT64(index) if isinstance(index, int) else index
        return self.builder.gep(self.builder.inttoptr(address, kind.as_pointer()), [index])

    def address(self, addresses: Value, index: Value) -> Value:
        """Entry `index` of a list of addresses."""
        return self.builder.load(self._pointer(INT64, addresses, index))

    def load(self, address: Value, index: Value = 0) -> Value:
        """The vector that lies `index` vectors after `address`."""
        return self.builder.load(self._pointer(self.floats, address, index), align=4)

    def store(self, vector: Value, address: Value, index: Value = 0) -> None:
        """Write a vector, `index` vectors after `address`."""
        self.builder.store(vector, self._pointer(self.floats, address, index), align=4)

    def broadcast(self, address: Value, index: Value) -> Value:
        """The float that lies `index` floats after `address`, in every lane."""
        return self.splat(self.builder.load(self._pointer(FLOAT, address, index)))

    def integers(self, address: Value, source: Callable[[int], int]) -> Value:
        """Lane i has entry `source(i)` of a list of 64-bit integers, cut to 32 bits."""
        count = max(map(source, range(self.lanes))) + 1
        listed = self.builder.load(self._pointer(ir.VectorType(INT64, count), address, 0), align=8)
        return self.permute(self.builder.trunc(listed, ir.VectorType(INT32, count)), source)

    def prefetch(self, address: Value, lines: int, *, writing: bool = True) -> None:
        """Ask for some cache lines, which will soon be written or only read."""
        for line in range(lines):
            self._hint(address, line, writing=writing, nearness=3)

    def prefetch_far(self, address: Value) -> None:
        """Ask for a line to come to the outer caches, which can await many more at once."""
        self._hint(address, 0, writing=False, nearness=1)

    def _hint(self, address: Value, line: int, *, writing: bool, nearness: int) -> None:
        byte = ir.IntType(8)
        kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer(), INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        pointer, is_data = self._pointer(byte, address, 64 * line), INT32(1)
        self.builder.call(function, [pointer, INT32(int(writing)), INT32(nearness), is_data])

    def copy(self, target: Value, source: Value, floats: Value) -> None:
        """Copy a number of floats between places that do not overlap."""
        pointers = (self._pointer(FLOAT, address, 0) for address in (target, source))
        cgutils.raw_memcpy(self.builder, *pointers, floats, 4)

    def call(self, name: str, *vectors: Value) -> Value:
        """An LLVM intrinsic on vectors, such as `sqrt`."""
        kind = ir.FunctionType(self.floats, [self.floats] * len(vectors))
        full_name = f"llvm.{name}.v{self.lanes}f32"
        function = cgutils.get_or_insert_function(self.builder.module, kind, full_name)
        return self.builder.call(function, vectors)

    def fma(self, left: Value, right: Value, addend: Value) -> Value:
        """`left * right + addend`, fused where the processor can."""
        return self.call("fmuladd", left, right, addend)

    def polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        """Horner's rule, lowest power first."""
        total = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.fma(total, x, self.constant(coefficient))
        return total

    def sums(self, vectors: Sequence[Value]) -> Value:
        """Lane i of the result is the sum of `vectors[i]`: a transposing tree of additions."""
        lanes = self.lanes

        def fold(left: Value, right: Value, bit: int) -> Value:
            own = self.by_lane(lambda i: i + lanes if i & bit else i)
            other = self.by_lane(lambda i: (i ^ bit) + lanes if i & bit else i ^ bit)
            shuffle = self.builder.shuffle_vector
            return self.builder.fadd(shuffle(left, right, own), shuffle(left, right, other))

        while len(vectors) > 1:
            half = len(vectors) // 2
            vectors = [fold(vectors[i], vectors[i + half], half) for i in range(half)]
        return vectors[0]

    def loop(
        self, count: Value, body: Callable[..., Sequence[Value] | None], *carried: Value
    ) -> Sequence[Value]:
        """`for i in range(count): carried = body(i, *carried)`, for a count of at least 1."""
        builder = self.builder
        before, inside = builder.block, builder.append_basic_block()
        builder.branch(inside)
        builder.position_at_end(inside)
        starts = [INT64(0), *carried]
        phis = [builder.phi(start.type) for start in starts]
        results = body(*phis) or ()
        following = builder.add(phis[0], INT64(1))
        for phi, start, result in zip(phis, starts, [following, *results], strict=True):
            phi.add_incoming(start, before)
            phi.add_incoming(result, builder.block)
        after = builder.append_basic_block()
        count = INT64(count) if isinstance(count, int) else count
        latch = builder.cbranch(builder.icmp_signed("<", following, count), inside, after)
        _forbid_unrolling(builder.module, latch)
        builder.position_at_end(after)
        return results


def _forbid_unrolling(module: Any, latch: Any) -> None:
    """The loops are short and already fill the registers; unrolling only adds branches."""
    rule = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, rule)  # LLVM wants a loop's metadata to begin with itself
    latch.set_metadata("llvm.loop", loop)


def vector_routine(emit: Callable[..., None]) -> Any:
    """Turn `emit(emitter, *constants, *values)` into `routine(lanes, *constants, values)`.

    From compiled code, pass three compile-time integers and a tuple of run-time scalars.
    """

    def typer(context: Any, lanes: Any, first: Any, second: Any, values: Any) -> Any:
        if not all(isinstance(each, types.IntegerLiteral) for each in (lanes, first, second)):
            return None

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            emitter = Emitter(builder, lanes.literal_value)
            scalars = cgutils.unpack_tuple(builder, arguments[-1])
            emit(emitter, first.literal_value, second.literal_value, *scalars)

        return types.void(lanes, first, second, values), generate

    return intrinsic(prefer_literal=True)(typer)
