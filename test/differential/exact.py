"""Arithmetic on large arrays that is exact in any order, with control flow written as closures.

Each value carries a bound. Operands are wrapped into a small range only where a product or a sum
could otherwise round, so most operations meet each other directly, as they do in a model.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import TypeVar

from program import INDEX, Block, Kind, Op, Type, Value, commas

MODULUS = 13
LARGEST_SUM = 2**24
LARGEST_FACTOR = 2**11  # What TF32 holds.
LARGEST_NARROW = 127
NARROW = {"f32": "bf16", "s32": "s8"}

T = TypeVar("T")

# From a body's scope, its position and its carries, to its next carries and then its other results.
Body = Callable[["Exact", Value, list[Value]], list[Value]]


class Exact:
    """A block, which takes what it uses of the blocks around it as parameters."""

    def __init__(self, rng: Random, element: str, offload: float, outer: Exact | None = None):
        self.rng = rng
        self.element = element
        self.offload = offload  # How often the user has placed a value on the host.
        self.outer = outer
        self.block = Block()
        self.captures: dict[Value, Value] = {}
        self.defined: set[Value] = set()
        self.successors: dict[Value, Value] = {}  # Results, and the parameters they replace.

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def choose(self, weights: dict[T, int]) -> T:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def array(self, dims: Sequence[int]) -> Type:
        return Type(self.element, tuple(dims))

    # Operands.

    def take(self, value: Value) -> Value:
        self.block.parameters.append(value)
        self.defined.add(value)
        return value

    def parameter(self, dims: Sequence[int], element: str = "") -> Value:
        """A new parameter of the entry, which --random-inputs fills."""
        if self.outer:
            return self.outer.parameter(dims, element)
        wanted = Type(element or self.element, tuple(dims))
        on_host = bool(dims) and self.chance(self.offload)
        return self.take(Value(wanted, on_host, math.inf if wanted.is_float else 7))

    def local(self, value: Value) -> Value:
        if value in self.defined:
            return value
        if value not in self.captures:
            self.captures[value] = self.take(replace(value))
        return self.captures[value]

    def add(self, op: Op) -> list[Value]:
        op.operands = [self.local(operand) for operand in op.operands]
        self.block.ops.append(op)
        self.defined.update(op.results)
        return list(op.results)

    def view(self, result: Type, text: str, *operands: Value) -> Value:
        """An op whose result is wherever its first operand is."""
        value = Value(result, operands[0].on_host, max(it.bound for it in operands))
        return self.add(Op(Kind.PLAIN, list(operands), [value], text))[0]

    def place(self, x: Value, on_host: bool) -> Value:
        if x.on_host == on_host:
            return x
        target = "MoveToHost" if on_host else "MoveToDevice"
        moved = self.view(x.type, f'custom-call($), custom_call_target="{target}"', x)
        moved.on_host = on_host
        return moved

    def several(self, results: list[Value], text: str, *operands: Value) -> list[Value]:
        fetched = [self.place(operand, on_host=False) for operand in operands]
        return self.add(Op(Kind.PLAIN, fetched, results, text))

    def op(self, result: Type, text: str, *operands: Value, bound: float | None = None) -> Value:
        """By default, the result is as large as the largest operand."""
        bound = max(it.bound for it in operands) if bound is None else bound
        return self.several([Value(result, bound=bound)], text, *operands)[0]

    def splat(self, wanted: Type, number: float) -> Value:
        scalar = self.op(wanted.with_dims(()), f"constant({number})", bound=abs(number))
        return self.broadcast(scalar, wanted.dims, [])

    def iota(self, wanted: Type, axis: int) -> Value:
        return self.op(wanted, f"iota(), iota_dimension={axis}", bound=wanted.dims[axis])

    def indices(self, dims: Sequence[int], size: int) -> Value:
        """Spread over an axis of `size`, and a little beyond each end. Never used as data."""
        drawn = self.parameter(dims, "s32")
        spread = self.multiply(drawn, self.splat(drawn.type, size // 6 + 1))
        if dims:
            spread = self.binary("add", spread, self.iota(drawn.type, 0))
            spread = self.binary("remainder", spread, self.splat(drawn.type, size + 2))
        return self.op(drawn.type, "subtract($)", spread, self.splat(drawn.type, 1), bound=0)

    def starts(self, x: Value, axis: int, position: Value) -> list[Value]:
        zero = self.splat(INDEX, 0)
        return [position if i == axis else zero for i in range(len(x.type.dims))]

    # Staying exact.

    def wrap(self, x: Value) -> Value:
        """A remainder, since a clamp would hide most wrong values."""
        first = len(self.block.ops)
        if math.isinf(x.bound):
            scaled = self.op(x.type, "multiply($)", x, self.splat(x.type, 256))
            x = self.op(x.type, "floor($)", scaled)
        x = self.op(x.type, "remainder($)", x, self.splat(x.type, MODULUS), bound=MODULUS)
        for op in self.block.ops[first:]:
            op.guard = True
        return x

    def within(self, x: Value, bound: float) -> Value:
        assert bound >= MODULUS
        return x if x.bound <= bound else self.wrap(x)

    def factors(self, x: Value, y: Value, terms: int) -> tuple[Value, Value]:
        """Operands of which that many products can be summed."""
        bound = min(LARGEST_FACTOR, math.sqrt(LARGEST_SUM / terms))
        left = self.within(x, bound)
        return left, left if y is x else self.within(y, bound)

    def convert(self, x: Value, element: str) -> Value:
        if x.type.element == element:
            return x
        # Rounding to bf16 may go up.
        return self.op(Type(element, x.type.dims), "convert($)", x, bound=x.bound * 1.01)

    def narrow(self, x: Value) -> Value:
        return self.convert(self.within(x, LARGEST_NARROW), NARROW[self.element])

    def widen(self, x: Value) -> Value:
        return self.convert(x, self.element)

    # Arithmetic.

    def binary(self, opcode: str, x: Value, y: Value) -> Value:
        return self.op(x.type, f"{opcode}($)", x, y, bound=x.bound + y.bound)

    def multiply(self, x: Value, y: Value) -> Value:
        x, y = self.factors(x, y, 1)
        return self.op(x.type, "multiply($)", x, y, bound=x.bound * y.bound)

    def combine(self, x: Value, y: Value) -> Value:
        opcode = self.rng.choice(("add", "subtract", "multiply"))
        return self.multiply(x, y) if opcode == "multiply" else self.binary(opcode, x, y)

    def less(self, x: Value, y: Value) -> Value:
        return self.op(Type("pred", x.type.dims), "compare($), direction=LT", x, y, bound=1)

    def keep(self, mask: Value, x: Value) -> Value:
        return self.op(x.type, "select($)", mask, x, self.splat(x.type, 0))

    def sum(self, x: Value, axes: Sequence[int]) -> Value:
        terms = math.prod(x.type.dims[i] for i in axes)
        x = self.within(x, LARGEST_SUM / terms)
        text = f"reduce($), dimensions={{{commas(sorted(axes))}}}, to_apply=add"
        zero = self.splat(x.type.with_dims(()), 0)
        result = x.type.with_dims([x.type.dims[i] for i in others(x, axes)])
        return self.op(result, text, x, zero, bound=x.bound * terms)

    def total(self, x: Value) -> Value:
        return self.sum(x, others(x, [])) if x.type.dims else x

    def dot(
        self,
        x: Value,
        y: Value,
        contracting: tuple[Sequence[int], Sequence[int]],
        batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
    ) -> Value:
        terms = math.prod(x.type.dims[i] for i in contracting[0])
        x, y = self.factors(x, y, terms)
        dims = [x.type.dims[i] for i in batch[0]]
        text = "dot($)"
        for side, operand, summed, paired in zip("lr", (x, y), contracting, batch, strict=True):
            dims += [operand.type.dims[i] for i in others(operand, [*summed, *paired])]
            text += f", {side}hs_batch_dims={{{commas(paired)}}}"
            text += f", {side}hs_contracting_dims={{{commas(summed)}}}"
        result = self.array(dims)
        if result.is_float and self.chance(0.1):
            # Rounded once, so tiles that were summed in bf16 would show.
            x, y, result = self.narrow(x), self.narrow(y), Type("bf16", result.dims)
        return self.widen(self.op(result, text, x, y, bound=x.bound * y.bound * terms))

    # Moving data.

    def broadcast(self, x: Value, dims: Sequence[int], axes: Sequence[int]) -> Value:
        if x.type.dims == tuple(dims):
            return x
        return self.op(x.type.with_dims(dims), f"broadcast($), dimensions={{{commas(axes)}}}", x)

    def reshape(self, x: Value, dims: Sequence[int]) -> Value:
        wanted = x.type.with_dims(dims)
        return x if wanted == x.type else self.view(wanted, "reshape($)", x)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        result = x.type.with_dims([x.type.dims[i] for i in order])
        return self.op(result, f"transpose($), dimensions={{{commas(order)}}}", x)

    def move_last(self, x: Value, axis: int) -> Value:
        order = list(range(len(x.type.dims) - 1))
        order.insert(axis, len(order))
        return self.transpose(x, order)

    def slice(self, x: Value, axis: int, kept: range) -> Value:
        ranges = [kept if i == axis else range(dim) for i, dim in enumerate(x.type.dims)]
        bounds = commas([f"[{r.start}:{r.stop}:{r.step}]" for r in ranges])
        return self.op(resized(x, axis, len(kept)), f"slice($), slice={{{bounds}}}", x)

    def pad(self, x: Value, axis: int, low: int, high: int, interior: int = 0) -> Value:
        size = low + high + (x.type.dims[axis] - 1) * (interior + 1) + 1
        edges = [f"{low}_{high}_{interior}" if i == axis else "0_0_0" for i in others(x, [])]
        filler = self.splat(x.type.with_dims(()), self.rng.choice((0, 5)))
        return self.op(resized(x, axis, size), f"pad($), padding={'x'.join(edges)}", x, filler)

    def window(self, x: Value, axis: int, position: Value, size: int) -> Value:
        result = resized(x, axis, size)
        text = f"dynamic-slice($), dynamic_slice_sizes={{{commas(result.dims)}}}"
        return self.view(result, text, x, *self.starts(x, axis, position))

    def update(self, x: Value, piece: Value, axis: int, position: Value) -> Value:
        piece = self.place(self.place(piece, on_host=False), x.on_host)
        starts = self.starts(x, axis, position)
        return self.view(x.type, "dynamic-update-slice($)", x, piece, *starts)

    def row(self, stack: Value, position: Value) -> Value:
        row = self.reshape(self.window(stack, 0, position, 1), stack.type.dims[1:])
        return self.place(row, on_host=False)

    # Control flow.

    def inner(self) -> Exact:
        return Exact(self.rng, self.element, self.offload, self)

    def barrier(self, values: Sequence[Value]) -> list[Value]:
        return self.add(Op(Kind.BARRIER, list(values), [replace(value) for value in values]))

    def conditional(self, *branches: Callable[[Exact], list[Value]]) -> list[Value]:
        scopes = [self.inner() for _ in branches]
        for scope, branch in zip(scopes, branches, strict=True):
            scope.block.results = [scope.local(scope.place(it, False)) for it in branch(scope)]
        used = list(dict.fromkeys(value for scope in scopes for value in scope.captures))
        for scope in scopes:
            scope.block.parameters = [scope.local(value) for value in used]
        blocks = [scope.block for scope in scopes]
        results = [
            Value(choices[0].type, bound=max(it.bound for it in choices))
            for choices in zip(*(block.results for block in blocks), strict=True)
        ]
        selector = self.less(self.parameter([], "s32"), self.splat(INDEX, 5))
        return self.add(Op(Kind.CONDITIONAL, [selector, *used], results, blocks=blocks))

    def scan(
        self, length: int, carries: Sequence[Value], step: Body, reverse: bool, summed: int = 0
    ) -> list[Value]:
        """Of the results after the carries, the first `summed` add up and the rest stack."""
        body = self.inner()
        position = body.take(Value(INDEX))
        initial = [self.place(carry, on_host=False) for carry in carries]
        slots = [body.take(Value(it.type, bound=max(it.bound, MODULUS))) for it in initial]
        if reverse:
            for_last = body.binary("subtract", body.splat(INDEX, length), position)
            position = body.op(INDEX, "subtract($)", for_last, body.splat(INDEX, 1), bound=0)
        made = [body.place(it, on_host=False) for it in step(body, position, list(slots))]
        results = [body.within(it, slot.bound) for it, slot in zip(made, slots, strict=False)]

        for i, value in enumerate(made[len(carries) :]):
            if i < summed:
                addend = body.within(value, LARGEST_SUM / length)
                slots.append(body.take(Value(value.type, bound=addend.bound * length)))
                results.append(body.binary("add", slots[-1], addend))
            else:
                row = body.reshape(value, [1, *value.type.dims])
                stack = Value(resized(row, 0, length), self.chance(self.offload), value.bound)
                slots.append(body.take(stack))
                results.append(body.update(stack, row, 0, position))
            initial.append(self.splat(slots[-1].type, 0))

        body.block.results = [body.local(it) for it in results] + list(body.captures.values())
        body.block.parameters[1:] = [*slots, *body.captures.values()]
        operands = [self.splat(INDEX, length), *initial, *body.captures]
        finals = [replace(slot) for slot in body.block.parameters[1:]]
        self.add(Op(Kind.LOOP, operands, finals, blocks=[body.block], trips=length))
        return finals[: len(slots)]


def others(x: Value, axes: Sequence[int]) -> list[int]:
    return [i for i in range(len(x.type.dims)) if i not in axes]


def resized(x: Value, axis: int, size: int) -> Type:
    return x.type.with_dims([size if i == axis else dim for i, dim in enumerate(x.type.dims)])
