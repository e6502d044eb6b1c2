"""A convolution as a link of a chain, with the gradients of its input and its kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from exact import Exact
from links import MAX_ELEMENTS, Link
from program import Value


@dataclass(frozen=True)
class Window:
    """Along one spatial axis."""

    size: int
    stride: int
    low: int
    high: int
    lhs_dilate: int
    rhs_dilate: int

    @property
    def span(self) -> int:
        return _dilated(self.size, self.rhs_dilate)

    def outputs(self, inputs: int) -> int:
        padded = _dilated(inputs, self.lhs_dilate) + self.low + self.high
        return (padded - self.span) // self.stride + 1

    def for_input(self, inputs: int) -> Window:
        low = self.span - 1 - self.low
        high = self._unreached(inputs) + self.low
        return Window(self.size, self.lhs_dilate, low, high, self.stride, self.rhs_dilate)

    def for_kernel(self, inputs: int) -> Window:
        high = self.span - 1 - self.low - self._unreached(inputs)
        size = self.outputs(inputs)
        return Window(size, self.rhs_dilate, self.low, high, self.lhs_dilate, self.stride)

    def _unreached(self, inputs: int) -> int:
        return _dilated(inputs, self.lhs_dilate) - _dilated(self.outputs(inputs), self.stride)


def _dilated(size: int, dilation: int) -> int:
    return (size - 1) * dilation + 1


def _convolution(
    s: Exact, x: Value, kernel: Value, dims: Sequence[int], windows: Sequence[Window], rest: str
) -> Value:
    terms = math.prod(kernel.type.dims)
    x, kernel = s.factors(x, kernel, terms)
    fields = [
        f"{name}={'x'.join(str(getattr(it, name)) for it in windows)}"
        for name in ("size", "stride", "lhs_dilate", "rhs_dilate")
    ]
    fields.insert(2, f"pad={'x'.join(f'{it.low}_{it.high}' for it in windows)}")
    text = f"convolution($), window={{{' '.join(fields)}}}, dim_labels={rest}"
    return s.op(s.array(dims), text, x, kernel, bound=x.bound * kernel.bound * terms)


def _window(s: Exact) -> Window:
    size = s.rng.choice((1, 2, 3, 3))
    stride, lhs_dilate, rhs_dilate = (1 + s.chance(it) for it in (0.25, 0.1, 0.15))
    low, high = (s.rng.randint(0, size - 1) for _ in range(2))
    return Window(size, stride, low, high, lhs_dilate, rhs_dilate)


def convolve(s: Exact, x: Value) -> Link:
    dims = x.type.dims
    if len(dims) < 3:
        return None
    spatial = "01"[: len(dims) - 2]
    labels = s.rng.choice((f"b{spatial}f", f"b{spatial}f", f"bf{spatial}", f"{spatial}bf"))
    sizes = dict(zip(labels, dims, strict=True))
    windows = [_window(s) for _ in spatial]
    axes = [(window, sizes[label]) for window, label in zip(windows, spatial, strict=True)]
    groups = sizes["f"] if s.chance(0.2) else 1
    features = groups if groups > 1 else s.rng.randint(2, 8)
    outputs = dict(zip(spatial, (window.outputs(n) for window, n in axes), strict=True))
    result = [(sizes | outputs | {"f": features})[label] for label in labels]
    kernel_dims = [*(window.size for window in windows), sizes["f"] // groups, features]
    if min(result) < 1 or max(math.prod(result), math.prod(kernel_dims)) > MAX_ELEMENTS:
        return None
    kernel = s.parameter(kernel_dims)

    def labelled(kernel_features: str) -> str:
        return f"{labels}_{spatial}{kernel_features}->{labels}, feature_group_count={groups}"

    def back(g: Value) -> list[Value]:
        flipped = s.op(kernel.type, f"reverse($), dimensions={{{','.join(spatial)}}}", kernel)
        to_input = labelled("io" if groups > 1 else "oi")
        lhs, rhs = (labels.translate(str.maketrans("bf", it)) for it in ("fb", "io"))
        to_kernel = f"{lhs}_{rhs}->{spatial}bf, batch_group_count={groups}"
        return [
            _convolution(s, g, flipped, dims, [it.for_input(n) for it, n in axes], to_input),
            _convolution(s, x, g, kernel_dims, [it.for_kernel(n) for it, n in axes], to_kernel),
        ]

    return _convolution(s, x, kernel, result, windows, labelled("io")), back
