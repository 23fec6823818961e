"""Write a vectorised loop in Python's notation, and have LLVM compile it for this processor.

A *writer* is a function of a `Code` and its arguments. It runs once, and its arithmetic on `Value`s computes
nothing, but appends instructions. So Python's own loops are unrolled, and `Code.loop` makes a real one.
"""

import ctypes
import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding, ir
from numpy.typing import DTypeLike
from platformdirs import user_cache_path

from ctuq.io.storage import atomic

_TYPES = {
    "int32": ir.IntType(32),
    "int64": ir.IntType(64),
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
}
_INDEX, _LANE = _TYPES["int64"], _TYPES["int32"]
_CACHE_LINE = 64
_COMPILING = threading.Lock()


def _operator(of_integers: str, of_floats: str = "") -> Callable[["Value", "Value | float"], "Value"]:
    def apply(self: "Value", other: "Value | float") -> "Value":
        instruction = getattr(self.builder, of_integers if self.is_integer else of_floats)
        return Value(self.builder, instruction(*self.matched(other)))

    return apply


class Value:
    """A number or a vector in a register. In arithmetic with a vector, a number goes to all its lanes."""

    __add__, __sub__, __mul__ = _operator("add", "fadd"), _operator("sub", "fsub"), _operator("mul", "fmul")
    __truediv__, __rshift__, __and__ = _operator("", "fdiv"), _operator("ashr"), _operator("and_")

    def __init__(self, builder: ir.IRBuilder, raw: ir.Value) -> None:
        self.builder, self.raw = builder, raw
        self.lanes, self.element = getattr(raw.type, "count", 0), getattr(raw.type, "element", raw.type)
        self.is_integer = isinstance(self.element, ir.IntType)

    def __lt__(self, other: "Value | float") -> "Value":
        compare = self.builder.icmp_signed if self.is_integer else self.builder.fcmp_ordered
        return Value(self.builder, compare("<", *self.matched(other)))

    def __gt__(self, other: "Value | float") -> "Value":
        return self._value(other) < self

    def __getitem__(self, lane: int) -> "Value":
        return Value(self.builder, self.builder.extract_element(self.raw, _LANE(lane)))

    def times_plus(self, factor: "Value | float", term: "Value") -> "Value":
        """Return self × factor + term. No other two operations are ever fused or reordered."""
        operands = self.matched(factor, term)
        kind = operands[0].type
        name = (
            f"llvm.fmuladd.{f'v{kind.count}' if hasattr(kind, 'count') else ''}{self.element.intrinsic_name}"
        )
        function = self.builder.module.declare_intrinsic(name, fnty=ir.FunctionType(kind, [kind] * 3))
        return Value(self.builder, self.builder.call(function, operands))

    def where(self, chosen: "Value | int", otherwise: "Value | float") -> "Value":
        chosen = chosen if isinstance(chosen, Value) else Value(self.builder, _INDEX(chosen))
        return Value(self.builder, self.builder.select(self.raw, *chosen.matched(otherwise)))

    def minimum(self, other: "Value | float") -> "Value":
        """Return the smaller, which for a NaN is `other`."""
        return (self < other).where(self, other)

    def maximum(self, other: "Value | float") -> "Value":
        return (self > other).where(self, other)

    def to(self, dtype: str) -> "Value":
        """Convert as numpy's `astype` does, to or from an integer type."""
        element = _TYPES[dtype]
        if not isinstance(element, ir.IntType):
            convert = self.builder.sitofp
        elif self.is_integer:
            convert = self.builder.sext if element.width > self.element.width else self.builder.trunc
        else:
            convert = self.builder.fptosi
        return Value(
            self.builder, convert(self.raw, ir.VectorType(element, self.lanes) if self.lanes else element)
        )

    def shuffle(self, other: "Value", lanes: Sequence[int]) -> "Value":
        """Pick `lanes` from this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(_LANE, len(lanes)), list(lanes))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, mask))

    def spread(self, lanes: int) -> "Value":
        """Copy a number to all `lanes` of a vector."""
        if self.lanes or not lanes:
            return self
        empty = ir.Constant(ir.VectorType(self.element, 1), None)
        single = Value(self.builder, self.builder.insert_element(empty, self.raw, _LANE(0)))
        return single.shuffle(single, [0] * lanes)

    def matched(self, *others: "Value | float") -> list[ir.Value]:
        values = [self, *map(self._value, others)]
        lanes = max(value.lanes for value in values)
        return [value.spread(lanes).raw for value in values]

    def _value(self, other: "Value | float") -> "Value":
        return other if isinstance(other, Value) else Value(self.builder, self.element(other))


class Array:
    """The memory of a flat numpy array. Nothing checks an index."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value, dtype: str) -> None:
        self._builder, self._pointer, self.dtype = builder, pointer, dtype

    def __add__(self, offset: Value | int) -> "Array":
        index = offset.raw if isinstance(offset, Value) else _INDEX(offset)
        pointer = self._builder.gep(self._pointer, [index], source_etype=_TYPES[self.dtype])
        pointer.type = ir.PointerType()
        return Array(self._builder, pointer, self.dtype)

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self._builder, self._builder.load((self + index)._pointer, typ=_TYPES[self.dtype]))

    def __setitem__(self, index: Value | int, value: Value) -> None:
        """Store a number, or a whole vector from `index` on."""
        self._builder.store(value.raw, (self + index)._pointer, align=4)

    def vector(self, index: Value | int, lanes: int) -> Value:
        kind = ir.VectorType(_TYPES[self.dtype], lanes)
        return Value(self._builder, self._builder.load((self + index)._pointer, align=4, typ=kind))


class Code:
    """The function that is being written."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self._builder = builder

    def constant(self, values: Sequence[float], dtype: str) -> Value:
        return Value(self._builder, ir.Constant(ir.VectorType(_TYPES[dtype], len(values)), list(values)))

    def vector(self, numbers: Sequence[Value]) -> Value:
        raw = ir.Constant(ir.VectorType(numbers[0].element, len(numbers)), None)
        for lane, number in enumerate(numbers):
            raw = self._builder.insert_element(raw, number.raw, _LANE(lane))
        return Value(self._builder, raw)

    def array(self, length: int, dtype: str) -> Array:
        """Reserve memory on the stack, or in registers if all its indices are Python's."""
        with self._builder.goto_entry_block():
            pointer = self._builder.alloca(ir.ArrayType(_TYPES[dtype], length))
        pointer.align, pointer.type = _CACHE_LINE, ir.PointerType()
        return Array(self._builder, pointer, dtype)

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        return self._builder.if_then(condition.raw)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Repeat the block for each index of range(start, stop, step)."""
        builder, before = self._builder, self._builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        index = Value(builder, builder.phi(_INDEX))
        index.raw.add_incoming(index.matched(start)[1], before)
        builder.cbranch((index < stop).raw, body, after)
        builder.position_at_end(body)
        yield index
        index.raw.add_incoming((index + step).raw, builder.block)
        builder.branch(test)
        builder.position_at_end(after)


def aligned(
    shape: tuple[int, ...], dtype: DTypeLike, make: Callable[..., np.ndarray] = np.zeros
) -> np.ndarray:
    """Make an array that starts on a line of the cache, as torch's do."""
    size = math.prod(shape)
    memory = make(size + _CACHE_LINE, dtype)
    return memory[-memory.ctypes.data % _CACHE_LINE // memory.itemsize :][:size].reshape(shape)


def call(writer: Callable[..., None], constants: tuple[Any, ...], *arguments: np.ndarray | int) -> None:
    """Run the code of `writer(code, *constants, *arguments)`, while other threads go on.

    The `constants` are compiled in. Arrays must be contiguous, and none that is written may overlap another.
    """
    dtypes = tuple([one.dtype.char if type(one) is np.ndarray else None for one in arguments])
    with _COMPILING:
        function, _ = _compiled(writer, constants, dtypes)
    function(*[one.ctypes.data if type(one) is np.ndarray else one for one in arguments])


@cache
def _compiled(
    writer: Callable[..., None], constants: tuple[Any, ...], dtypes: tuple[str | None, ...]
) -> tuple[Callable[..., None], binding.ExecutionEngine]:
    """Return the function, and the engine that holds its memory."""
    module = ir.Module()
    signature = ir.FunctionType(ir.VoidType(), [ir.PointerType() if dtype else _INDEX for dtype in dtypes])
    function = ir.Function(module, signature, "kernel")
    builder, arguments = ir.IRBuilder(function.append_basic_block()), list[Array | Value]()
    for argument, dtype in zip(function.args, dtypes, strict=True):
        if dtype:
            argument.add_attribute("noalias")
        arguments.append(
            Array(builder, argument, np.dtype(dtype).name) if dtype else Value(builder, argument)
        )
    writer(Code(builder), *constants, *arguments)
    builder.ret_void()

    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(_machine_code(str(module))))
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *(ctypes.c_void_p if dtype else ctypes.c_int64 for dtype in dtypes))
    return prototype(engine.get_function_address("kernel")), engine


def _machine_code(assembly: str) -> bytes:
    """Compile, or read the user's cache. Unlike processors may share that, as a cluster's nodes do."""
    key = repr((assembly, binding.get_process_triple(), _processor(), llvmlite.__version__))
    path = user_cache_path("ctuq") / f"kernel-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    machine, module = _machine(), binding.parse_assembly(assembly)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    code = machine.emit_object(module)
    # Where the cache cannot be written, each process compiles anew.
    with suppress(OSError), atomic(path) as partial:
        partial.write_bytes(hashlib.sha256(code).digest() + code)
    return code


def vector_lanes() -> int:
    """Return how many float32 values a loop should take at once. With 16 there are 32 registers too."""
    return 16 if "+avx512f" in _processor()["features"].split(",") else 8


def _processor() -> dict[str, str]:
    return {"cpu": binding.get_host_cpu_name(), "features": binding.get_host_cpu_features().flatten()}


def _machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(**_processor(), opt=3, jit=True)
