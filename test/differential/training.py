"""Forward and backward scans as JAX writes them, and the optimizer's step that follows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from chains import contract
from exact import NARROW, Exact
from program import INDEX, Value

MIN_STACKED, MAX_STACKED = 200, 25_000  # Elements.
LENGTHS = (2, 3, 4, 5, 6, 7, 8, 11, 13, 16, 23, 37, 64, 101, 200)
NESTED_LENGTHS = (2, 3, 4, 5, 7, 10, 13)

Values = list[Value]


class Layer(Protocol):
    def weights(self) -> list[list[int]]:
        """Their dimensions."""

    def forward(self, s: Exact, x: Value, weights: Values, position: Value) -> Values:
        """The result, and then the residuals."""

    def backward(
        self, s: Exact, g: Value, weights: Values, position: Value, residuals: Values
    ) -> Values:
        """The gradient of `x`, and then those of the weights."""


@dataclass(frozen=True)
class Perceptron:
    width: int
    hidden: int
    rematerialized: bool  # As under jax.checkpoint.
    saves_weights: bool  # JAX stacks a weight that the body casts.

    def weights(self) -> list[list[int]]:
        return [[self.width, self.hidden], [self.hidden, self.width]]

    def _inside(self, s: Exact, x: Value, up: Value) -> Values:
        h = s.dot(x, s.widen(up), ([1], [0]))
        mask = s.less(s.splat(h.type, 0), h)
        return [mask, s.keep(mask, h)]

    def forward(self, s: Exact, x: Value, weights: Values, position: Value) -> Values:
        mask, active = self._inside(s, x, weights[0])
        down = s.within(s.widen(weights[1]), 100)
        y = s.binary("add", x, s.dot(active, down, ([1], [0])))
        return [y, x] if self.rematerialized else [y, x, mask, active, *[down] * self.saves_weights]

    def backward(
        self, s: Exact, g: Value, weights: Values, position: Value, residuals: Values
    ) -> Values:
        x, *inside = residuals
        if self.rematerialized:
            x, g, *weights = s.barrier([x, g, *weights])
            inside = self._inside(s, x, weights[0])
        mask, active, *saved = inside
        h = s.keep(mask, s.dot(g, saved[0] if saved else s.widen(weights[1]), ([1], [1])))
        to_x = s.binary("add", g, s.dot(h, s.widen(weights[0]), ([1], [1])))
        return [to_x, s.dot(x, h, ([0], [0])), s.dot(active, g, ([0], [0]))]


@dataclass(frozen=True)
class Stencil:
    dims: list[int]
    weighted: bool
    timed: bool  # Whether it reads the loop's counter.
    saves_input: bool  # Or else a function of it, from which a step cannot be replayed.

    def weights(self) -> list[list[int]]:
        return [self.dims] * self.weighted

    def _force(self, s: Exact, x: Value, weights: Values, position: Value) -> Value:
        for weight in weights:
            x = s.binary("add", x, s.multiply(x, s.widen(weight)))
        if self.timed:
            x = s.binary("add", x, s.broadcast(s.widen(s.wrap(position)), self.dims, []))
        return x

    def forward(self, s: Exact, x: Value, weights: Values, position: Value) -> Values:
        square = s.multiply(x, x)
        y = s.binary("add", self._force(s, x, weights, position), s.pad(square, 1, 1, -1))
        return [y, x if self.saves_input else square]

    def backward(
        self, s: Exact, g: Value, weights: Values, position: Value, residuals: Values
    ) -> Values:
        product = s.multiply(g, residuals[0])
        to_x = s.binary("add", self._force(s, g, weights, position), s.pad(product, 1, -1, 1))
        return [s.binary("add", to_x, residuals[0]), *[product] * self.weighted]


@dataclass(frozen=True)
class Scanned:
    """A layer under a scan, which is a layer again."""

    layer: Layer
    length: int
    reverse: bool
    stacked: bool  # Whether each iteration has its own weights.
    narrow: bool  # Whether stacked gradients are.

    def weights(self) -> list[list[int]]:
        return [[*[self.length] * self.stacked, *dims] for dims in self.layer.weights()]

    def _rows(self, s: Exact, weights: Values, position: Value) -> Values:
        return [s.row(weight, position) for weight in weights] if self.stacked else weights

    def forward(self, s: Exact, x: Value, weights: Values, position: Value) -> Values:
        def step(body: Exact, at: Value, carries: Values) -> Values:
            return self.layer.forward(body, carries[0], self._rows(body, weights, at), at)

        return s.scan(self.length, [x], step, self.reverse)

    def backward(
        self, s: Exact, g: Value, weights: Values, position: Value, residuals: Values
    ) -> Values:
        def step(body: Exact, at: Value, carries: Values) -> Values:
            saved = [body.row(stack, at) for stack in residuals]
            rows = self._rows(body, weights, at)
            to_x, *gradients = self.layer.backward(body, carries[0], rows, at, saved)
            return [to_x, *(body.narrow(it) if self.narrow else it for it in gradients)]

        summed = 0 if self.stacked else len(weights)
        return [s.widen(it) for it in s.scan(self.length, [g], step, not self.reverse, summed)]


def _model(s: Exact, lengths: Sequence[int]) -> tuple[Layer, list[int]]:
    """Returns it with the dimensions of its input."""
    layer: Layer
    while True:
        dims = [s.rng.choice((1, 2, 3, 7, 16)), s.rng.choice((4, 5, 8, 13, 32))]
        hidden = s.rng.choice((3, 8, 17, 64, 97))
        if s.chance(0.5):
            layer = Perceptron(dims[1], hidden, s.chance(0.2), s.chance(0.3))
            size = max(dims) * max(dims[1], hidden)
        else:
            layer = Stencil(dims, s.chance(0.6), s.chance(0.5), s.chance(0.6))
            size = math.prod(dims)
        if MIN_STACKED <= size * math.prod(lengths) <= MAX_STACKED:
            break
    for length in lengths:
        stacked = s.chance(0.65)
        layer = Scanned(layer, length, s.chance(0.15), stacked, stacked and s.chance(0.3))
    return layer, dims


def _stored(s: Exact, dims: list[int]) -> tuple[Value, Value]:
    """A parameter, and what the model gets after any cast or dequantisation of the whole."""
    if s.chance(0.2):
        values, axes = s.parameter(dims, "s8"), sorted({0, len(dims) - 1})
        scales = s.broadcast(s.parameter([dims[i] for i in axes]), dims, axes)
        return values, s.multiply(s.widen(values), scales)
    weight = s.parameter(dims)
    return weight, s.convert(weight, NARROW[s.element]) if s.chance(0.4) else weight


def _gradients(s: Exact, model: Layer, x: Value, weights: Values) -> Values:
    """The loss, any use of a stack by the caller, and the gradients of `x` and the weights."""
    zero = s.splat(INDEX, 0)
    y, *residuals = model.forward(s, x, weights, zero)
    loss = s.total(s.multiply(y, y))
    extras = []
    if s.chance(0.25):
        extras = residuals[:1] if s.chance(0.5) else contract(s, residuals[0])
    if s.chance(0.1):
        y, *residuals = s.barrier([y, *residuals])
    g = s.combine(y, s.broadcast(loss, y.type.dims, [])) if s.chance(0.3) else y
    return [loss, *extras, *model.backward(s, g, weights, zero, residuals)]


def _decay(s: Exact, x: Value) -> Value:
    """Halving is exact for any float, so a fused multiply-add changes nothing."""
    if x.type.is_float:
        return s.op(x.type, "multiply($)", x, s.splat(x.type, 0.5), bound=math.inf)
    return s.multiply(x, s.splat(x.type, 3))


def _update(s: Exact, weights: Values, gradients: Values) -> Values:
    results = []
    if s.chance(0.6):
        norm, *squares = (s.total(s.multiply(g, g)) for g in gradients)
        for square in squares:
            norm = s.binary("add", norm, square)
        results.append(norm)
        if s.chance(0.7):
            gradients = [s.combine(g, s.broadcast(norm, g.type.dims, [])) for g in gradients]
    moments = [s.parameter(g.type.dims) for g in gradients] if s.chance(0.6) else []

    def step(it: Exact) -> Values:
        new = [it.binary("add", _decay(it, m), g) for m, g in zip(moments, gradients, strict=False)]
        pairs = zip(weights, new or gradients, strict=True)
        return [
            it.binary("subtract", w, it.convert(it.wrap(g), w.type.element)) for w, g in pairs
        ] + new

    old = weights + moments
    new = s.conditional(step, lambda _: old) if s.chance(0.1) else step(s)
    s.successors.update(zip(new, old, strict=True))
    return results + new


def training(s: Exact) -> Values:
    accumulated = s.chance(0.2)
    if s.chance(0.3):
        lengths = s.rng.choices(NESTED_LENGTHS[: 3 if accumulated else None], k=2)
    else:
        lengths = [s.rng.choice(LENGTHS[: 8 if accumulated else None])]
    model, dims = _model(s, lengths)
    stored = [_stored(s, it) for it in model.weights()]
    weights = [used for _, used in stored]
    if accumulated:
        batches = s.parameter([s.rng.randint(2, 4), *dims])

        def step(body: Exact, at: Value, _: Values) -> Values:
            loss, *rest = _gradients(body, model, body.within(body.row(batches, at), 100), weights)
            return [loss, *rest[-1 - len(weights) :]]

        results = s.scan(batches.type.dims[0], [], step, reverse=False, summed=2 + len(weights))
    else:
        results = _gradients(s, model, s.within(s.parameter(dims), 100), weights)
    if not weights or s.chance(0.2):
        return results
    first = len(results) - len(weights)
    results[first:] = _update(s, [it for it, _ in stored], results[first:])
    return results


def simulation(s: Exact) -> Values:
    """A forward scan alone, whose stack is returned, transformed or contracted."""
    model, dims = _model(s, [s.rng.choice(LENGTHS)])
    weights = [_stored(s, it)[1] for it in model.weights()]
    y, stack, *_ = model.forward(s, s.within(s.parameter(dims), 100), weights, s.splat(INDEX, 0))
    if s.chance(0.6):
        other = s.parameter(stack.type.dims)
        stack = s.combine(stack, other)
        s.successors[stack] = other
    return [y, *contract(s, stack) * s.chance(0.7), *[stack] * s.chance(0.6)]
