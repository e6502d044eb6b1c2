"""Makes a random program from a seed, with control flow and the idioms of offloading."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from random import Random

import scope as ops
from program import INDEX, Block, Counter, Kind, Op, Program, Type, Value
from scope import MAX_ELEMENTS, MAX_RANK, Habits, Scope

MAX_DEPTH = 2
TRIP_COUNTS = (0, 1, 2, 3, 4, 7, None, None)
COUNTERS = (Counter(2), Counter(-1, 2, "LE"), Counter(5, -1, "GT"), Counter(3, -1, "GE"))
ELEMENTS = ("s32", "s32", "f32", "f32", "s8", "s16", "s64", "f64")

ARRAY_STEPS: dict[Callable[[Scope], Value], int] = {
    ops.elementwise: 6,
    ops.select: 1,
    ops.move: 4,
    ops.static_slice: 2,
    ops.dynamic_slice: 3,
    ops.dynamic_update: 4,
    ops.concatenate: 1,
    ops.pad: 1,
    ops.sort: 1,
    ops.wait_for_token: 1,
    ops.rearrange: 3,
    ops.dot: 1,
    ops.reduce: 2,
    ops.convert: 1,
    ops.gather_rows: 1,
    ops.scatter_rows: 1,
}


def _like(values: Sequence[Value]) -> list[Value]:
    return [Value(value.type, value.on_host) for value in values]


def _inner(outer: Scope, arguments: Sequence[Value], on_cpu: bool = False) -> Scope:
    block = Block(_like(arguments))
    return Scope(outer.rng, outer.habits, block, outer.depth + 1, outer.on_cpu or on_cpu)


def _some(scope: Scope) -> list[Value]:
    values = [scope.array() for _ in range(scope.rng.randint(1, 3))]
    return [*values, scope.like(INDEX)] if scope.chance(0.4) else values


def _add(scope: Scope, kind: Kind, operands: list[Value], inner: Sequence[Scope]) -> Op:
    results = _like(inner[0].block.results if inner else operands)
    op = Op(kind, operands, results, blocks=[it.block for it in inner], nested=scope.chance(0.2))
    op.marked = kind != Kind.ASYNC_HOST_CALL and any(it.on_cpu for it in inner)
    scope.add(op)
    return op


def _fill(scope: Scope, steps: int) -> None:
    for _ in range(steps):
        if scope.depth < MAX_DEPTH and scope.chance(0.4 / (1 + scope.depth)):
            scope.rng.choices(list(CONTROL_STEPS), list(CONTROL_STEPS.values()))[0](scope)
        else:
            step = scope.rng.choices(list(ARRAY_STEPS), list(ARRAY_STEPS.values()))[0]
            scope.values.append(step(scope))


def _next_state(body: Scope, slot: Value) -> Value:
    """The slot unchanged, another slot, or something new; now and then in the other memory."""
    value = slot if body.chance(0.2) else body.like(slot.type)
    if body.chance(0.4):
        value = body.combine(slot, value)
    if body.chance(0.4):
        value = body.combine(value, body.fit(body.recent(body.values), slot.type))
    if value.on_host != slot.on_host and body.chance(0.7):
        return body.annotate(value, slot.on_host)
    return value


def barrier(scope: Scope) -> None:
    _add(scope, Kind.BARRIER, _some(scope), [])


def call(scope: Scope) -> None:
    arguments = _some(scope)
    callee = _inner(scope, arguments, on_cpu=scope.chance(0.5))
    _fill(callee, scope.rng.randint(1, 4))
    callee.block.results = [callee.array() for _ in range(scope.rng.randint(1, 3))]
    is_async = callee.on_cpu and not scope.on_cpu and scope.chance(0.4)
    op = _add(scope, Kind.ASYNC_HOST_CALL if is_async else Kind.CALL, arguments, [callee])
    for result in op.results:
        result.on_host &= not callee.on_cpu


def conditional(scope: Scope) -> None:
    arguments = _some(scope)
    selector = scope.index()
    count = scope.rng.randint(1, 3)
    if count == 2:
        selector = scope.op(Type("pred"), "compare($), direction=LT", selector, scope.index())
    on_cpu = scope.chance(scope.habits.mark)
    branches = [_inner(scope, arguments, on_cpu) for _ in range(count)]
    for branch in branches:
        _fill(branch, scope.rng.randint(0, 3))
        branch.block.results = [_next_state(branch, slot) for slot in branch.block.parameters]
    _add(scope, Kind.CONDITIONAL, [selector, *arguments], branches)


def _add_loop(scope: Scope, state: Sequence[Value], body: Scope, trips: int | None) -> list[Value]:
    bound = scope.like(INDEX) if trips is None else scope.splat(INDEX, trips)
    op = _add(scope, Kind.LOOP, [bound, *state], [body])
    op.trips = trips
    if scope.chance(0.25):
        op.counter = scope.rng.choice(COUNTERS)
    return op.results


def loop(scope: Scope) -> None:
    state = _some(scope)
    if scope.chance(0.4):
        state.append(scope.like(state[0].type))
    body = _inner(scope, [Value(INDEX), *state], on_cpu=scope.chance(scope.habits.mark))
    _fill(body, scope.rng.randint(0, 5))
    body.block.results = [_next_state(body, slot) for slot in body.block.parameters[1:]]
    _add_loop(scope, state, body, scope.rng.choice(TRIP_COUNTS))


def _scan(
    scope: Scope, carry: Value, xs: Sequence[Value], length: int, reverse: bool
) -> list[Value]:
    """Reads a row of each of `xs` an iteration. Returns the last carry and the stacked outputs."""
    stack = carry.type.with_dims([length, *carry.type.dims])
    ys = [
        scope.splat(stack, scope.rng.randint(0, 9)) if scope.chance(0.85) else scope.like(stack)
        for _ in range(scope.rng.randint(1, 2))
    ]
    state = [carry, *xs, *ys]
    body = _inner(scope, [Value(INDEX), *state])
    position, value, *stacks = body.block.parameters
    inputs, outputs = stacks[: len(xs)], stacks[len(xs) :]
    if scope.chance(0.8):
        body.values = [position, value]
    if reverse:
        position = body.binary("subtract", body.splat(INDEX, length - 1), position)
    starts = [position, *[body.splat(INDEX, 0)] * len(carry.type.dims)]
    row_dims = [1, *carry.type.dims]

    for x in inputs:
        row = body.reshape(body.dynamic_slice(x, starts, row_dims), carry.type.dims)
        value = body.combine(value, row)
        body.values.append(value)
    _fill(body, scope.rng.randint(0, 3))
    body.block.results = [body.combine(value, body.like(carry.type)), *inputs]
    for y in outputs:
        row = body.reshape(body.maybe_offload(body.like(carry.type)), row_dims)
        body.block.results.append(body.update(y, row, starts))

    trips = length if scope.chance(0.85) else scope.rng.choice(TRIP_COUNTS)
    results = _add_loop(scope, state, body, trips)
    return [results[0], *results[1 + len(xs) :]]


def scans(scope: Scope) -> None:
    """A forward scan, and often a backward one over its stacks and an optimizer's step."""
    carry = scope.operand(scope.array())
    length = scope.rng.choice((1, 2, 3, 4, 6))
    stack = carry.type.with_dims([length, *carry.type.dims])
    if len(stack.dims) > MAX_RANK or math.prod(stack.dims) > MAX_ELEMENTS:
        return
    weights = [scope.like(stack) for _ in range(scope.rng.randint(0, 2))]
    carry, *stacks = _scan(scope, carry, weights, length, reverse=scope.chance(0.1))
    if scope.chance(0.7):
        _, gradient, *_ = _scan(scope, carry, stacks + weights, length, reverse=scope.chance(0.9))
        if scope.depth == 0 and scope.chance(0.6):
            update_host_state(scope, gradient)


def update_host_state(scope: Scope, gradient: Value | None = None) -> None:
    """An optimizer's step on parameters in host memory, which runs on the device or on the CPU."""
    if scope.depth > 0:
        return
    gradients = [scope.operand(it) for it in ([gradient] if gradient else []) + _some(scope)[:2]]
    moments = [scope.parameter(it.type, on_host=True) for it in gradients]
    weights = [scope.like(it.type) for it in gradients]
    on_cpu = scope.chance(0.4)
    arguments = [*gradients, *moments, *weights]
    step = _inner(scope, arguments, on_cpu)
    for i in range(len(gradients)):
        change, moment, weight = step.block.parameters[i :: len(gradients)]
        moment = step.combine(step.annotate(moment, on_host=False), change)
        step.block.results += [moment, step.combine(weight, moment)]
    results = _add(scope, Kind.CALL, arguments, [step]).results
    for result in results:
        result.on_host &= not on_cpu
    scope.block.results += [scope.annotate(moment, on_host=True) for moment in results[::2]]


CONTROL_STEPS: dict[Callable[[Scope], None], int] = {
    barrier: 1,
    call: 2,
    conditional: 2,
    loop: 4,
    scans: 4,
    update_host_state: 2,
}


def _habits(rng: Random) -> Habits:
    sizes = (1, 2, 3, 4, 5, 8, 16)
    return Habits(
        types=[
            Type(rng.choice(ELEMENTS), tuple(rng.choices(sizes, k=rng.choice((1, 2, 2, 3)))))
            for _ in range(rng.randint(1, 2))
        ],
        offload=rng.choice((0.1, 0.5, 0.9)),
        fetch=rng.choice((0.3, 0.9, 1, 1)),
        mark=rng.choice((0, 0, 0, 0.05, 0.3)),
    )


def generate(seed: int) -> Program:
    rng = Random(seed)
    entry = Block()
    scope = Scope(rng, _habits(rng), entry, depth=0, on_cpu=False)
    scope.array()
    _fill(scope, rng.randint(2, 12))

    used = {operand for op in entry.ops for operand in op.operands}
    entry.results += [value for value in scope.values if value not in used and scope.chance(0.8)]
    entry.results.append(scope.array())
    host_results = [result.on_host != scope.chance(0.15) for result in entry.results]

    donations: list[Value | None] = []
    for result, on_host in zip(entry.results, host_results, strict=True):
        candidates = [
            parameter
            for parameter in entry.parameters
            if (parameter.type, parameter.on_host) == (result.type, on_host)
            and parameter not in donations
        ]
        donations.append(rng.choice(candidates) if candidates and scope.chance(0.6) else None)
    return Program(entry, host_results, donations)
