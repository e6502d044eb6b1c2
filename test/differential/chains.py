"""Chains that expand small arrays into large ones and contract them again, for tiling."""

from __future__ import annotations

import math
from collections.abc import Callable

import links
from convolutions import convolve
from exact import LARGEST_SUM, Exact, others, resized
from links import LOWEST, MAX_ELEMENTS, Back, Link, any_axis, some_axes
from program import Type, Value, commas

MIN_ELEMENTS = 1000
SIZES = (1, 2, 3, 4, 5, 7, 8, 11, 12, 16, 17, 24, 31, 32, 37, 48, 61, 64, 97, 128, 211, 256)


def large_dims(s: Exact, rank: int) -> list[int]:
    """Mostly near the low end, where the interpreter is quick."""
    most = s.rng.choice((2500, 2500, 5000, 10_000, MAX_ELEMENTS))
    while True:
        dims = s.rng.choices(SIZES, k=rank)
        if max(MIN_ELEMENTS, most // 3) <= math.prod(dims) <= most:
            return dims


# Each source returns a large array, and a way back to what it was made from.


def _product(s: Exact) -> tuple[Value, Back]:
    *batch, rows, columns = large_dims(s, s.rng.choice((2, 2, 3, 3, 4)))
    depth, n = s.rng.randint(1, 5), len(batch)
    paired = (range(n), range(n))
    x = s.parameter([*batch, rows, depth])
    if s.chance(0.5):
        w, leading = s.parameter([depth, columns]), range(n + 1)
        y = s.dot(x, w, ([n + 1], [0]))
        return y, lambda g: [s.dot(g, w, ([n + 1], [1])), s.dot(x, g, (leading, leading))]
    w = s.parameter([*batch, columns, depth])
    y = s.dot(x, w, ([n + 1], [n + 1]), paired)
    return y, lambda g: [s.dot(g, w, ([n + 1], [n]), paired), s.dot(g, x, ([n], [n]), paired)]


def _similarities(s: Exact) -> tuple[Value, Back]:
    x = s.parameter([s.rng.choice((32, 37, 48, 61, 64, 97)), s.rng.randint(1, 5)])
    y = s.dot(x, x, ([1], [1])) if s.chance(0.5) else s.dot(x, s.transpose(x, [1, 0]), ([1], [0]))
    return y, lambda g: [s.binary("add", s.dot(g, x, ([1], [0])), s.dot(g, x, ([0], [0])))]


def _outer(s: Exact) -> tuple[Value, Back]:
    dims = large_dims(s, s.rng.choice((2, 3, 4)))
    counts = s.iota(s.array(dims), s.rng.randrange(len(dims)))
    axes = some_axes(s, counts)
    x, y = (
        s.broadcast(s.parameter([dims[i] for i in it]), dims, it)
        for it in (axes, others(counts, axes))
    )
    return s.combine(s.combine(x, counts), y), lambda g: [s.sum(g, axes)]


def _lookup(s: Exact) -> tuple[Value, Back]:
    count, *row = large_dims(s, s.rng.choice((2, 3)))
    rows = s.rng.choice((3, 7, count))
    table, indices = s.parameter([rows, *row]), s.indices([count, 1], rows)
    y = links.gather(s, table, 0, indices)
    return y, lambda g: [links.scatter(s, s.splat(table.type, 0), 0, indices, g)]


def _image(s: Exact) -> tuple[Value, Back]:
    sides = s.rng.choice(([211], [256], [12, 17], [16, 16], [31, 11], [24, 37]))
    image = s.parameter([s.rng.randint(1, 3), *sides, s.rng.randint(1, 2)])
    return convolve(s, image) or _argument(s)


def _argument(s: Exact) -> tuple[Value, Back]:
    return s.place(s.parameter(large_dims(s, s.rng.choice((2, 3)))), False), lambda g: [g]


# Each sink returns small arrays.


def _sum(s: Exact, x: Value) -> list[Value]:
    return [s.total(s.multiply(x, x)) if s.chance(0.4) else s.sum(x, some_axes(s, x))]


def _margins(s: Exact, x: Value) -> list[Value]:
    """No axis is kept by both."""
    axes = some_axes(s, x)
    return [links.maximum(s, x, axes), s.sum(x, others(x, axes))]


def _variadic(s: Exact, x: Value) -> list[Value]:
    axis, size = any_axis(s, x)
    x = s.within(x, LARGEST_SUM / size)
    kept = [x.type.dims[i] for i in others(x, [axis])]
    if s.chance(0.5):
        reducer, second = "argmax", s.iota(Type("s32", x.type.dims), axis)
    else:
        reducer, second = "maximum_add", x
    results = [Value(it.type.with_dims(kept), bound=it.bound * size) for it in (x, second)]
    firsts = s.splat(s.array([]), LOWEST), s.splat(second.type.with_dims(()), 0)
    text = f"reduce($), dimensions={{{axis}}}, to_apply={reducer}"
    return s.several(results, text, x, second, *firsts)


def _contract(s: Exact, x: Value) -> list[Value]:
    if s.chance(0.3):
        axes = some_axes(s, x)
        kept = others(x, axes)
        return [s.dot(x, x, (axes, axes), (kept, kept))]
    size = max(x.type.dims)
    return [s.dot(x, s.parameter([size, s.rng.randint(1, 4)]), ([x.type.dims.index(size)], [0]))]


def _labels(s: Exact, x: Value) -> list[Value]:
    """One element of each row, as JAX writes take_along_axis."""
    *rows, size = x.type.dims
    batch = commas(range(len(rows)))
    text = (
        f"gather($), offset_dims={{}}, collapsed_slice_dims={{{len(rows)}}}, "
        f"start_index_map={{{len(rows)}}}, operand_batching_dims={{{batch}}}, "
        f"start_indices_batching_dims={{{batch}}}, index_vector_dim={len(rows)}, "
        f"slice_sizes={{{commas([1] * len(x.type.dims))}}}"
    )
    chosen = s.op(x.type.with_dims(rows), text, x, s.indices([*rows, 1], size))
    return [s.binary("subtract", s.sum(x, [len(rows)]), chosen)]


def _histogram(s: Exact, x: Value) -> list[Value]:
    axis, size = any_axis(s, x)
    bins = s.splat(resized(x, axis, min(size, 3)), 0)
    return [links.scatter(s, bins, axis, s.indices([size, 1], 3), x)]


SOURCES = {_product: 6, _similarities: 2, _outer: 2, _lookup: 2, _image: 3, _argument: 2}
SINKS = {_sum: 4, _margins: 1, _variadic: 2, _contract: 3, _labels: 1, _histogram: 1}
LINKS: dict[Callable[[Exact, Value], Link], int] = {
    links.rectify: 3,
    links.square: 3,
    links.bias: 3,
    links.gate: 1,
    links.causal_mask: 2,
    links.normalize: 4,
    links.narrow: 1,
    links.transpose: 3,
    links.meet_transpose: 6,
    links.reshape: 4,
    links.cut: 2,
    links.pad: 2,
    links.concatenate: 2,
    links.reverse: 2,
    links.dynamic_cut: 2,
    links.overwrite: 2,
    links.pick: 2,
    links.add_rows: 2,
    links.project: 2,
    links.sort: 2,
    links.pool: 3,
    convolve: 6,
    links.barrier: 1,
    links.branch: 1,
    links.park: 4,
}


def contract(s: Exact, x: Value) -> list[Value]:
    return s.choose(SINKS)(s, x)


def chain(s: Exact, scale: Value | None = None) -> list[Value]:
    """Returns what a chain contracts to, and often its gradients. `scale` is a scalar input."""
    x, back = s.choose(SOURCES)(s)
    if scale:
        x = s.combine(x, s.broadcast(scale, x.type.dims, []))
    backs, forward = [back], [x]
    differentiated = s.chance(0.5)
    length = s.rng.randint(1, 3 if differentiated else 5)
    while len(backs) <= length:
        if link := s.choose(LINKS)(s, x):
            x, back = link
            alike = [it for it in forward if it.type == x.type]
            if alike and s.chance(0.2):
                x = s.combine(x, s.rng.choice(alike))
            backs.append(back)
            forward.append(x)
    results = contract(s, x)
    if s.chance(0.1):
        results.append(s.rng.choice(forward))
    if not differentiated:
        return results

    # A gradient that waits for the loss cannot be made in the same pass over the tiles.
    seed = s.total(results[0]) if s.chance(0.4) else s.parameter([])
    gradients = [s.combine(x, s.broadcast(seed, x.type.dims, []))]
    for back in reversed(backs):
        results += gradients[1:]
        gradients = back(gradients[0])
    return results + gradients


def looped_chain(s: Exact) -> list[Value]:
    def step(body: Exact, _: Value, carries: list[Value]) -> list[Value]:
        results = chain(body, carries[0])
        return [body.total(results[0]), *results]

    return s.scan(s.rng.randint(2, 4), [s.parameter([])], step, s.chance(0.2), s.rng.randint(0, 1))
