"""The links of a chain: operations from one large array to another, each with a way back.

The way back has the shapes and the uses of a gradient, though not always its value. A link returns
None if it does not suit its operand.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from exact import LARGEST_SUM, Exact, others, resized
from program import Type, Value, commas

MAX_ELEMENTS = 25_000
LOWEST = -(2**25)

# From the gradient of a link's result to that of its operand, and then those of its weights.
Back = Callable[[Value], list[Value]]
Link = tuple[Value, Back] | None


def any_axis(s: Exact, x: Value) -> tuple[int, int]:
    """An axis and its size."""
    return s.rng.choice(list(enumerate(x.type.dims)))


def some_axes(s: Exact, x: Value) -> list[int]:
    """Some, but not all."""
    rank = len(x.type.dims)
    return sorted(s.rng.sample(range(rank), s.rng.randint(1, rank - 1)))


def room(x: Value, axis: int) -> int:
    """How far an axis may grow."""
    return max(1, MAX_ELEMENTS // math.prod(resized(x, axis, 1).dims))


def gather(s: Exact, table: Value, axis: int, indices: Value) -> Value:
    text = (
        f"gather($), offset_dims={{{commas(others(table, [axis]))}}}, "
        f"collapsed_slice_dims={{{axis}}}, start_index_map={{{axis}}}, index_vector_dim=1, "
        f"slice_sizes={{{commas(resized(table, axis, 1).dims)}}}"
    )
    return s.op(resized(table, axis, indices.type.dims[0]), text, table, indices)


def scatter(s: Exact, table: Value, axis: int, indices: Value, rows: Value) -> Value:
    terms = indices.type.dims[0] + 1
    table, rows = (s.within(it, LARGEST_SUM / terms) for it in (table, rows))
    text = (
        f"scatter($), update_window_dims={{{commas(others(table, [axis]))}}}, "
        f"inserted_window_dims={{{axis}}}, scatter_dims_to_operand_dims={{{axis}}}, "
        "index_vector_dim=1, to_apply=add"
    )
    return s.op(table.type, text, table, indices, rows, bound=table.bound + rows.bound * terms)


def maximum(s: Exact, x: Value, axes: list[int]) -> Value:
    x = s.within(x, LARGEST_SUM)
    result = x.type.with_dims([x.type.dims[i] for i in others(x, axes)])
    text = f"reduce($), dimensions={{{commas(axes)}}}, to_apply=maximum"
    return s.op(result, text, x, s.splat(s.array([]), LOWEST), bound=x.bound)


def rectify(s: Exact, x: Value) -> Link:
    mask = s.less(s.splat(x.type, 2), x)
    return s.keep(mask, x), lambda g: [s.keep(mask, g)]


def square(s: Exact, x: Value) -> Link:
    y = s.multiply(x, x)
    residual = s.rng.choice((x, y))
    return y, lambda g: [s.multiply(g, residual)]


def bias(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    y = s.combine(x, s.broadcast(s.parameter([size]), x.type.dims, [axis]))
    return y, lambda g: [g, s.sum(g, others(x, [axis]))]


def gate(s: Exact, x: Value) -> Link:
    other = s.parameter(x.type.dims)
    return s.combine(x, other), lambda g: [s.multiply(g, other), s.multiply(g, x)]


def causal_mask(s: Exact, x: Value) -> Link:
    counts = Type("s32", x.type.dims)
    mask = s.less(*(s.iota(counts, axis) for axis in s.rng.sample(others(x, []), 2)))
    return s.keep(mask, x), lambda g: [s.keep(mask, g)]


def normalize(s: Exact, x: Value) -> Link:
    """Like a softmax, it needs all of some axes before it gives any element."""
    axes = some_axes(s, x)

    def spread(reduced: Value) -> Value:
        return s.broadcast(reduced, x.type.dims, others(x, axes))

    y = s.binary("subtract", x, spread(maximum(s, x, axes))) if s.chance(0.5) else x
    y = s.combine(y, spread(s.sum(y, axes)))
    return y, lambda g: [s.binary("subtract", g, spread(s.sum(s.multiply(g, y), axes)))]


def narrow(s: Exact, x: Value) -> Link:
    return s.widen(s.narrow(x)), lambda g: [s.widen(s.narrow(g))]


def transpose(s: Exact, x: Value) -> Link:
    order = s.rng.sample(others(x, []), len(x.type.dims))
    return s.transpose(x, order), lambda g: [s.transpose(g, [*map(order.index, sorted(order))])]


def meet_transpose(s: Exact, x: Value) -> Link:
    """One axis of the result follows two axes of the operand."""
    dims = x.type.dims
    pairs = [(i, j) for j in range(len(dims)) for i in range(j) if dims[i] == dims[j]]
    if not pairs:
        return None
    i, j = s.rng.choice(pairs)
    order = [{i: j, j: i}.get(axis, axis) for axis in range(len(dims))]
    if len(dims) == 2 and dims[0] < 64 and s.chance(0.4):
        return s.dot(x, x, ([1], [1])), lambda g: [s.dot(g, x, ([1], [0]))]
    return s.combine(x, s.transpose(x, order)), lambda g: [s.combine(g, s.transpose(g, order))]


def reshape(s: Exact, x: Value) -> Link:
    dims = list(x.type.dims)
    axis = s.rng.randrange(len(dims) - 1)
    merged = dims[axis] * dims[axis + 1]
    divisors = [n for n in range(1, merged + 1) if merged % n == 0]
    if len(dims) > 2 and s.chance(0.4):
        dims[axis : axis + 2] = [merged]
    elif len(dims) < 4 and s.chance(0.7):
        axis, size = any_axis(s, x)
        first = s.rng.choice([n for n in range(1, size + 1) if size % n == 0])
        dims[axis : axis + 1] = [first, size // first]
    else:
        first = s.rng.choice(divisors)
        dims[axis : axis + 2] = [first, merged // first]
    return s.reshape(x, dims), lambda g: [s.reshape(g, x.type.dims)]


def cut(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    kept = range(s.rng.randint(0, size // 3), size - s.rng.randint(0, size // 3))
    kept = kept[:: s.rng.choice((1, 1, 2))]
    kept = range(kept.start, kept[-1] + 1, kept.step)
    return s.slice(x, axis, kept), lambda g: [
        s.pad(g, axis, kept.start, size - kept.stop, kept.step - 1)
    ]


def pad(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    low, high = (s.rng.randint(-(size > 2), 3) for _ in range(2))
    if size + low + high > room(x, axis):
        return None
    return s.pad(x, axis, low, high), lambda g: [s.pad(g, axis, -low, -high)]


def concatenate(s: Exact, x: Value) -> Link:
    """Rolls an axis, as a rotary embedding does, or doubles it."""
    axis, size = any_axis(s, x)
    text = f"concatenate($), dimensions={{{axis}}}"

    def roll(y: Value, at: int) -> Value:
        return s.op(y.type, text, s.slice(y, axis, range(at, size)), s.slice(y, axis, range(at)))

    def fold(g: Value) -> list[Value]:
        return [s.combine(s.slice(g, axis, range(size)), s.slice(g, axis, range(size, 2 * size)))]

    if 2 * size <= room(x, axis) and s.chance(0.5):
        return s.op(resized(x, axis, 2 * size), text, x, s.multiply(x, x)), fold
    if size == 1:
        return None
    at = s.rng.randint(1, size - 1)
    return s.combine(x, roll(x, at)), lambda g: [roll(g, size - at)]


def reverse(s: Exact, x: Value) -> Link:
    text = f"reverse($), dimensions={{{commas(some_axes(s, x))}}}"
    y = s.op(x.type, text, x)
    return s.combine(x, y) if s.chance(0.3) else y, lambda g: [s.op(g.type, text, g)]


def dynamic_cut(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    position = s.indices([], size // 2)
    y = s.window(x, axis, position, s.rng.randint(size // 2 + 1, size))
    return y, lambda g: [s.update(s.splat(x.type, 0), g, axis, position)]


def overwrite(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    position, count = s.indices([], size), s.rng.randint(1, min(size, 3))
    y = s.update(x, s.parameter(resized(x, axis, count).dims), axis, position)
    return y, lambda g: [g, s.window(g, axis, position, count)]


def pick(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    indices = s.indices([s.rng.randint(size // 2 + 1, size), 1], size)
    y = gather(s, x, axis, indices)
    return y, lambda g: [scatter(s, s.splat(x.type, 0), axis, indices, g)]


def add_rows(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    count = s.rng.randint(1, min(size, 5))
    indices = s.indices([count, 1], size)
    y = scatter(s, x, axis, indices, s.parameter(resized(x, axis, count).dims))
    return y, lambda g: [g, gather(s, g, axis, indices)]


def project(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    columns = s.rng.randint(1, min(size + 2, room(x, axis), 24, MAX_ELEMENTS // size))
    w, rest = s.parameter([size, columns]), others(x, [axis])

    def back(g: Value) -> list[Value]:
        return [
            s.move_last(s.dot(g, w, ([len(rest)], [1])), axis),
            s.dot(x, g, (rest, others(g, [len(rest)]))),
        ]

    return s.dot(x, w, ([axis], [0])), back


def sort(s: Exact, x: Value) -> Link:
    axis, size = any_axis(s, x)
    if size > 64:
        return None
    text = f"sort($), dimensions={{{axis}}}, is_stable=true, to_apply=compare"

    def back(g: Value) -> list[Value]:
        results = [Value(it.type, bound=it.bound) for it in (x, g)]
        return s.several(results, text, x, g)[1:]

    return s.op(x.type, text, x), back


def pool(s: Exact, x: Value) -> Link:
    """A sliding sum or maximum, or a cumulative sum."""
    axis, size = any_axis(s, x)
    width, stride = s.rng.randint(2, 4), s.rng.choice((1, 1, 2, 3))
    low, high = s.rng.randint(0, width - 1), s.rng.randint(0, width - 1)
    if size <= 48 and s.chance(0.25):
        width, stride, low, high = size, 1, size - 1, 0
    if size + low + high < width:
        return None
    count = (size + low + high - width) // stride + 1

    def window(stride: int, low: int, high: int) -> str:
        def each(chosen: object, plain: object) -> str:
            return "x".join(str(chosen if i == axis else plain) for i in others(x, []))

        edges = each(f"{low}_{high}", "0_0")
        return f"window={{size={each(width, 1)} stride={each(stride, 1)} pad={edges}}}"

    def slide(y: Value, result: Type, shape: str, opcode: str) -> Value:
        y = s.within(y, LARGEST_SUM / width)
        first = s.splat(s.array([]), 0 if opcode == "add" else LOWEST)
        text = f"reduce-window($), {shape}, to_apply={opcode}"
        return s.op(result, text, y, first, bound=y.bound * width)

    def spread(g: Value) -> list[Value]:
        before = width - 1 - low
        after = size + width - 1 - before - ((count - 1) * stride + 1)
        return [slide(s.pad(g, axis, before, after, stride - 1), x.type, window(1, 0, 0), "add")]

    def route(g: Value) -> list[Value]:
        g = s.within(g, LARGEST_SUM / width)
        text = f"select-and-scatter($), {window(stride, low, high)}, select=at_least, scatter=add"
        return [s.op(x.type, text, x, g, s.splat(s.array([]), 0), bound=g.bound * width)]

    opcode = "maximum" if width <= 4 and s.chance(0.4) else "add"
    y = slide(x, resized(x, axis, count), window(stride, low, high), opcode)
    return y, spread if opcode == "add" else route


def barrier(s: Exact, x: Value) -> Link:
    return s.barrier([x])[0], lambda g: [s.combine(*s.barrier([g, x]))]


def branch(s: Exact, x: Value) -> Link:
    (y,) = s.conditional(lambda it: [it.multiply(x, x)], lambda _: [x])
    return y, lambda g: s.conditional(lambda it: [it.multiply(g, x)], lambda _: [g])


def park(s: Exact, x: Value) -> Link:
    """The user offloads a residual by hand."""
    if not s.offload:
        return None
    parked = s.place(x, on_host=True)
    return s.multiply(x, x), lambda g: [s.multiply(g, parked)]
