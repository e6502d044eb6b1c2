"""Adds random but well-typed array operations to a block.

Every result is exact, so that any order of evaluation gives the same bits: integers wrap, floats
are only multiplied by powers of two, and they become small whole numbers before a sum of many.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from program import INDEX, Block, Kind, Op, Type, Value, commas

MAX_ELEMENTS = 4096
MAX_RANK = 4

_INTEGER_BINARY = ("add", "subtract", "multiply", "xor", "maximum")
_FLOAT_BINARY = ("add", "subtract", "maximum", "minimum")


@dataclass(frozen=True)
class Habits:
    """Drawn once for each program, so that programs differ in kind and not only in detail."""

    types: Sequence[Type]
    offload: float  # How often a value is sent to the host.
    fetch: float  # How often a host value is fetched before arithmetic on it.
    mark: float  # How often work is marked as host compute.


class Scope:
    def __init__(self, rng: Random, habits: Habits, block: Block, depth: int, on_cpu: bool) -> None:
        self.rng = rng
        self.habits = habits
        self.block = block
        self.depth = depth
        self.on_cpu = on_cpu
        self.values = list(block.parameters)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def add(self, op: Op) -> list[Value]:
        self.block.ops.append(op)
        self.values += op.results
        return op.results

    def op(self, result: Type, text: str, *operands: Value, layout: str = "") -> Value:
        value = Value(result, any(operand.on_host for operand in operands))
        marked = bool(operands) and self.chance(self.habits.mark)
        self.block.ops.append(
            Op(Kind.PLAIN, list(operands), [value], text, layout=layout, marked=marked)
        )
        return value

    # Choosing operands.

    def recent(self, values: Sequence[Value]) -> Value:
        return values[-1 - min(int(self.rng.expovariate(0.3)), self.rng.randrange(len(values)))]

    def array(self) -> Value:
        arrays = [value for value in self.values if value.type.dims]
        if arrays and not (self.depth == 0 and self.chance(0.1)):
            return self.recent(arrays)
        return self.make(self.rng.choice(self.habits.types))

    def like(self, wanted: Type) -> Value:
        matches = [value for value in self.values if value.type == wanted]
        return self.recent(matches) if matches and self.chance(0.85) else self.make(wanted)

    def parameter(self, wanted: Type, on_host: bool) -> Value:
        self.block.parameters.append(Value(wanted, on_host))
        self.values.append(self.block.parameters[-1])
        return self.values[-1]

    def make(self, wanted: Type) -> Value:
        if self.depth == 0 and self.chance(0.8):
            return self.parameter(wanted, self.chance(self.habits.offload))
        if self.values and self.chance(0.7):
            return self.fit(self.recent(self.values), wanted)
        if wanted.dims and self.chance(0.5):
            return self.op(wanted, f"iota(), iota_dimension={self.rng.randrange(len(wanted.dims))}")
        return self.splat(wanted, self.rng.randint(-3, 9))

    def splat(self, wanted: Type, number: float) -> Value:
        scalar = self.op(wanted.with_dims(()), f"constant({number})")
        return self.op(wanted, "broadcast($), dimensions={}", scalar) if wanted.dims else scalar

    def fit(self, value: Value, wanted: Type) -> Value:
        """Repeats and cuts the elements of `value` to make an array of another type."""
        value = self.convert(self.operand(value), wanted.element)
        have, need = math.prod(value.type.dims), math.prod(wanted.dims)
        flat = self.reshape(value, [have])
        if have < need:
            copies = -(-need // have)
            tiled = self.op(wanted.with_dims([copies, have]), "broadcast($), dimensions={1}", flat)
            flat = self.reshape(tiled, [copies * have])
        if flat.type.dims != (need,):
            flat = self.op(wanted.with_dims([need]), f"slice($), slice={{[0:{need}]}}", flat)
        return self.reshape(flat, wanted.dims)

    def index(self) -> Value:
        """Sometimes out of range, which HLO clamps."""
        if self.chance(0.35):
            return self.splat(INDEX, self.rng.randint(-1, 5))
        index = self.like(INDEX)
        if self.chance(0.5):
            return index
        opcode = self.rng.choice(("remainder", "add", "subtract"))
        return self.binary(opcode, self.operand(index), self.splat(INDEX, self.rng.randint(1, 4)))

    # Placement.

    def annotate(self, value: Value, on_host: bool) -> Value:
        if self.on_cpu:
            return value
        result = Value(value.type, on_host)
        target = "MoveToHost" if on_host else "MoveToDevice"
        self.block.ops.append(
            Op(Kind.PLAIN, [value], [result], f'custom-call($), custom_call_target="{target}"')
        )
        return result

    def operand(self, value: Value) -> Value:
        fetch = value.on_host and self.chance(self.habits.fetch)
        return self.annotate(value, on_host=False) if fetch else value

    def maybe_offload(self, value: Value) -> Value:
        return self.annotate(value, on_host=True) if self.chance(self.habits.offload) else value

    # Building blocks.

    def reshape(self, value: Value, dims: Sequence[int]) -> Value:
        wanted = value.type.with_dims(dims)
        return value if wanted == value.type else self.op(wanted, "reshape($)", value)

    def binary(self, opcode: str, x: Value, y: Value) -> Value:
        return self.op(x.type, f"{opcode}($)", x, y)

    def combine(self, x: Value, y: Value) -> Value:
        opcode = self.rng.choice(_FLOAT_BINARY if x.type.is_float else _INTEGER_BINARY)
        return self.binary(opcode, self.operand(x), self.operand(y))

    def small(self, value: Value) -> Value:
        """Floats that add and multiply exactly, even in TF32."""
        if not value.type.is_float:
            return value
        low, high = self.splat(value.type, -8), self.splat(value.type, 8)
        return self.op(value.type, "floor($)", self.op(value.type, "clamp($)", low, value, high))

    def convert(self, value: Value, element: str) -> Value:
        if value.type.element == element:
            return value
        if not value.type.is_float:
            value = self.binary("and", value, self.splat(value.type, 63))
        return self.op(Type(element, value.type.dims), "convert($)", self.small(value))

    def dynamic_slice(self, x: Value, starts: Sequence[Value], sizes: Sequence[int]) -> Value:
        text = f"dynamic-slice($), dynamic_slice_sizes={{{commas(sizes)}}}"
        return self.op(x.type.with_dims(sizes), text, x, *starts)

    def update(self, target: Value, piece: Value, starts: Sequence[Value]) -> Value:
        return self.op(target.type, "dynamic-update-slice($)", target, piece, *starts)

    def box_in(self, value: Value) -> list[int]:
        return [dim if self.chance(0.5) else self.rng.randint(1, dim) for dim in value.type.dims]

    def row_indices(self, count: int) -> Value:
        indices = self.operand(self.make(Type("s32", (count, 1))))
        return self.binary("remainder", indices, self.splat(indices.type, 6))


def elementwise(scope: Scope) -> Value:
    x = scope.array()
    if scope.chance(0.6):
        return scope.combine(x, scope.like(x.type))
    x = scope.operand(x)
    if scope.chance(0.5):
        return scope.op(x.type, "negate($)", x)
    return scope.binary("multiply", x, scope.splat(x.type, 0.5 if x.type.is_float else 3))


def convert(scope: Scope) -> Value:
    return scope.convert(scope.operand(scope.array()), scope.rng.choice(scope.habits.types).element)


def select(scope: Scope) -> Value:
    x = scope.operand(scope.array())
    y = scope.operand(scope.like(x.type))
    less = scope.op(Type("pred", x.type.dims), "compare($), direction=LT", x, y)
    return scope.op(x.type, "select($)", less, scope.like(x.type), y)


def move(scope: Scope) -> Value:
    x = scope.recent(scope.values) if scope.values else scope.array()
    return scope.annotate(x, on_host=scope.chance(0.2 if x.on_host else 0.8))


def static_slice(scope: Scope) -> Value:
    x = scope.array()
    ranges = []
    for dim, size in zip(x.type.dims, scope.box_in(x), strict=True):
        start = scope.rng.randint(0, dim - size)
        ranges.append(range(start, start + size, scope.rng.choice((1, 1, 1, 2, 3))))
    bounds = commas([f"[{r.start}:{r.stop}:{r.step}]" for r in ranges])
    result = x.type.with_dims([len(r) for r in ranges])
    return scope.operand(scope.op(result, f"slice($), slice={{{bounds}}}", x))


def dynamic_slice(scope: Scope) -> Value:
    x = scope.array()
    starts = [scope.index() for _ in x.type.dims]
    return scope.operand(scope.dynamic_slice(x, starts, scope.box_in(x)))


def dynamic_update(scope: Scope) -> Value:
    target = scope.array()
    if scope.chance(0.3):
        target = scope.splat(target.type, scope.rng.randint(0, 9))
    piece = scope.maybe_offload(scope.like(target.type.with_dims(scope.box_in(target))))
    return scope.update(target, piece, [scope.index() for _ in target.type.dims])


def concatenate(scope: Scope) -> Value:
    x = scope.array()
    parts = [x] + [scope.like(x.type) for _ in range(scope.rng.randint(1, 2))]
    axis = scope.rng.choice((0, scope.rng.randrange(len(x.type.dims))))
    dims = [dim * len(parts) if i == axis else dim for i, dim in enumerate(x.type.dims)]
    if math.prod(dims) > MAX_ELEMENTS:
        return x
    text = f"concatenate($), dimensions={{{axis}}}"
    return scope.op(x.type.with_dims(dims), text, *map(scope.operand, parts))


def pad(scope: Scope) -> Value:
    x = scope.operand(scope.array())
    low = scope.rng.randint(0, 2)
    padding = "x".join([f"{low}_{-low}", *["0_0"] * (len(x.type.dims) - 1)])
    return scope.op(x.type, f"pad($), padding={padding}", x, scope.splat(x.type.with_dims(()), 5))


def sort(scope: Scope) -> Value:
    x = scope.convert(scope.operand(scope.array()), "s32")
    axis = scope.rng.randrange(len(x.type.dims))
    return scope.op(x.type, f"sort($), dimensions={{{axis}}}, to_apply=compare", x)


def wait_for_token(scope: Scope) -> Value:
    x = scope.array()
    return scope.op(x.type, "add-dependency($)", x, scope.op(Type("token"), "after-all()"))


def rearrange(scope: Scope) -> Value:
    x = scope.array()
    dims = x.type.dims
    order = scope.rng.sample(range(len(dims)), len(dims))
    match scope.rng.randrange(4):
        case 0:
            return scope.reshape(x, [dims[i] for i in order])
        case 1:
            relaid = scope.op(x.type, "copy($)", x, layout=f"{{{commas(order)}}}")
            if scope.chance(0.5):
                return relaid
            return scope.op(x.type.with_dims([dims[i] for i in order[::-1]]), "bitcast($)", relaid)
        case 2:
            return scope.op(x.type, f"reverse($), dimensions={{{order[0]}}}", scope.operand(x))
    text = f"transpose($), dimensions={{{commas(order)}}}"
    return scope.op(x.type.with_dims([dims[i] for i in order]), text, x)


def dot(scope: Scope) -> Value:
    x = scope.array()
    *outer, inner = x.type.dims
    columns = inner if inner <= 16 else 2
    weights = scope.like(x.type.with_dims([inner, columns]))
    text = f"dot($), lhs_contracting_dims={{{len(outer)}}}, rhs_contracting_dims={{0}}"
    operands = [scope.small(scope.operand(value)) for value in (x, weights)]
    return scope.op(x.type.with_dims([*outer, columns]), text, *operands)


def reduce(scope: Scope) -> Value:
    x = scope.small(scope.operand(scope.array()))
    dims = x.type.dims
    reduced = sorted(scope.rng.sample(range(len(dims)), scope.rng.randint(1, len(dims))))
    kept = [i for i in range(len(dims)) if i not in reduced]
    combiner = scope.rng.choice(("add", "maximum"))
    result = scope.op(
        x.type.with_dims([dims[i] for i in kept]),
        f"reduce($), dimensions={{{commas(reduced)}}}, to_apply={combiner}",
        x,
        scope.splat(x.type.with_dims(()), 0),
    )
    if scope.chance(0.5):
        return result
    return scope.combine(
        x, scope.op(x.type, f"broadcast($), dimensions={{{commas(kept)}}}", result)
    )


def gather_rows(scope: Scope) -> Value:
    table = scope.array()
    row = table.type.dims[1:]
    count = scope.rng.randint(1, 3)
    text = (
        f"gather($), offset_dims={{{commas(range(1, len(row) + 1))}}}, collapsed_slice_dims={{0}}, "
        f"start_index_map={{0}}, index_vector_dim=1, slice_sizes={{{commas([1, *row])}}}"
    )
    rows = scope.op(table.type.with_dims([count, *row]), text, table, scope.row_indices(count))
    return scope.operand(rows)


def scatter_rows(scope: Scope) -> Value:
    table = scope.array()
    row = table.type.dims[1:]
    count = scope.rng.randint(1, 3)
    combiner = "maximum" if table.type.is_float else "add"
    text = (
        f"scatter($), update_window_dims={{{commas(range(1, len(row) + 1))}}}, "
        "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, "
        f"to_apply={combiner}"
    )
    rows = scope.like(table.type.with_dims([count, *row]))
    return scope.op(table.type, text, table, scope.row_indices(count), rows)
