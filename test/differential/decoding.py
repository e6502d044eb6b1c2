"""Decoding steps, whose layers each write a row of a cache and then read all of it."""

from __future__ import annotations

from exact import MODULUS, Exact
from links import scatter
from program import INDEX, Type, Value


def _attend(s: Exact, x: Value, cache: Value, position: Value) -> tuple[Value, Value]:
    """Returns the next `x` and the new cache."""
    length, width = cache.type.dims
    row = s.reshape(s.within(x, MODULUS), [1, width])
    if s.chance(0.15):
        written = scatter(s, cache, 0, s.reshape(position, [1, 1]), row)
    else:
        written = s.update(cache, row, 0, position)
    if s.chance(0.1):
        written = s.update(written, s.wrap(s.multiply(row, row)), 0, s.indices([], length))
    # A read of the old cache must not see a write in place.
    keys = cache if s.chance(0.2) else written
    scores = s.dot(keys, x, ([1], [0]))
    if s.chance(0.5):
        times = s.iota(Type("s32", (length,)), 0)
        scores = s.keep(s.less(times, s.broadcast(position, [length], [])), scores)
    return s.binary("add", x, s.dot(scores, written, ([0], [0]))), written


def decoding(s: Exact) -> list[Value]:
    layers, length = s.rng.choice((2, 3, 5, 8)), s.rng.choice((16, 37, 64, 101))
    width = s.rng.choice((4, 7, 16))
    old, weights = s.parameter([layers, length, width]), s.parameter([layers, width, width])
    table = s.parameter([s.rng.choice((5, 211)), width])
    form = s.rng.choice(("scanned", "scanned", "scanned", "carried", "unrolled"))

    def token(it: Exact, x: Value, caches: Value, position: Value) -> list[Value]:
        def layer(body: Exact, at: Value, carries: list[Value]) -> list[Value]:
            source = carries[1] if len(carries) > 1 else caches
            y = body.dot(carries[0], body.row(weights, at), ([0], [0]))
            y, cache = _attend(body, y, body.row(source, at), position)
            if len(carries) > 1:
                cache = body.update(source, body.reshape(cache, [1, length, width]), 0, at)
            return [y, cache]

        if form != "unrolled":
            return it.scan(layers, [x, caches] if form == "carried" else [x], layer, it.chance(0.1))
        state = [x, caches]
        for i in range(min(layers, 3)):
            state = layer(it, it.op(INDEX, f"constant({i})", bound=0), state)
        return state

    def generate(body: Exact, at: Value, carries: list[Value]) -> list[Value]:
        x, caches = token(body, carries[0], carries[1], body.binary("add", start, at))
        return [x, caches, body.total(x)]

    start = s.indices([], length)
    x = s.within(s.row(table, s.indices([], table.type.dims[0])), MODULUS)
    if s.chance(0.25):
        x, new, *rest = s.scan(s.rng.randint(2, 4), [x, old], generate, reverse=False)
    else:
        x, new, *rest = token(s, x, old, start)
    s.successors[new] = old
    return [new, s.dot(table, x, ([1], [0])), *rest, *[s.total(old)] * s.chance(0.1)]
