"""Reductions, windows, scans and sorts, at sizes just off those of warps, blocks and tiles."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from case import EXACT, TYPES, Case, Traced, Written, array
from jax import lax


def reduce() -> Iterator[Case]:
    case = Traced("reduce", EXACT)
    for name in TYPES:
        x = case.whole(name, 3, 5, high=3)
        case.add(lambda x: (x.max(0), x.any(1) if x.dtype == bool else lax.reduce_sum(x, [1])), x)
    shapes = [(1,), (4099,), (3, 1025), (257, 3), (67, 33), (5, 31, 7), (2, 3, 5, 7)]
    for dims in shapes:
        x = case.whole("f32", *dims, low=-3)
        case.add(lambda x: (x.sum(), x.sum(0), x.min(-1), x.sum(range(0, x.ndim, 2))), x)
    for dims in shapes[1:6]:
        case.add(lambda x: (x.argmax(0), x.argmin(-1)), case.whole("bf16", *dims, high=50))
    case.add(lambda x: (x.max(1), x.argmax(1)), array([[1, np.nan, 3], [-np.inf, 0, 0]], "f32"))
    case.add(lambda x: x.prod(1), case.whole("c64", 3, 5, low=-2, high=3))
    yield case


def pool(x: Any, *window: Any) -> tuple[Any, Any]:
    lowest = array(-np.inf if jnp.issubdtype(x.dtype, jnp.floating) else -128, "f64")
    return (
        lax.reduce_window(x, np.zeros((), x.dtype), lax.add, *window),
        lax.reduce_window(x, lowest.astype(x.dtype), lax.max, *window),
    )


def windows() -> Iterator[Case]:
    case = Traced("windows", EXACT)
    plain = [
        ((1, 2, 2), (1, 2, 2), "VALID"),
        ((2, 3, 3), (1, 2, 1), "SAME"),
        ((1, 3, 2), (1, 1, 3), [(0, 0), (2, 1), (0, 1)]),
    ]
    dilated = ((1, 2, 3), (1, 2, 1), [(0, 0), (1, 0), (2, 2)], (1, 2, 1), (1, 3, 2))
    for window, name in zip([*plain, dilated], ["f32", "bf16", "f64", "s8"], strict=True):
        case.add(lambda x, w=window: pool(x, *w), case.whole(name, 2, 7, 9, low=-5, high=6))
    for window, name in zip(plain, ["f32", "f16", "f64"], strict=True):
        gradient = jax.grad(lambda x, w=window: (pool(x, *w)[1] ** 2).sum())
        case.add(gradient, case.whole(name, 2, 7, 9, low=-5, high=6))
    yield case


SCAN_COMPUTATIONS = """
sum {
  x = s32[] parameter(0)
  y = s32[] parameter(1)
  ROOT sum = s32[] add(x, y)
}

// Composes the maps t -> a t + b, which is associative but does not commute.
compose {
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  c = s32[] parameter(2)
  d = s32[] parameter(3)
  ac = s32[] multiply(a, c)
  bc = s32[] multiply(b, c)
  offset = s32[] add(bc, d)
  ROOT composed = (s32[], s32[]) tuple(ac, offset)
}
"""


def scans() -> Iterator[Case]:
    case = Written("scans", computations=SCAN_COMPUTATIONS)
    zero, one = (case.define("s32[]", f"constant({value})") for value in (0, 1))
    for n in (7, 33, 601):
        x = case.whole("s32", 2, n, 3, low=-1, high=2)
        window = f"reduce-window({case.parameter(x)}, {zero}), to_apply=sum, window={{size=1x{n}x1"
        case.expect(lax.cumsum(x, 1), f"{window} pad=0_0x{n - 1}_0x0_0}}")
        case.expect(lax.cumsum(x, 1, reverse=True), f"{window} pad=0_0x0_{n - 1}x0_0}}")
    pair = (case.whole("s32", 75, high=2) * 2 - 1, case.whole("s32", 75))
    operands = ", ".join([*map(case.parameter, pair), one, zero])
    window = f"reduce-window({operands}), to_apply=compose, window={{size=75"
    forward = lax.associative_scan(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), pair)
    backward = lax.associative_scan(lambda g, f: (f[0] * g[0], f[1] * g[0] + g[1]), pair, True)
    case.expect_tuple(forward, f"{window} pad=74_0}}")
    case.expect_tuple(backward, f"{window} pad=0_74}}")
    yield case


def sort() -> Iterator[Case]:
    case = Traced("sort", EXACT)
    for name in TYPES:
        case.add(lax.sort, case.whole(name, 3, 7, high=12))
    for dims, axis in [((1,), 0), ((33, 3), 0), ((2, 5, 3), 1), ((2, 257), 1), ((4099,), 0)]:
        case.add(partial(jnp.argsort, axis=axis), case.whole("s16", *dims))
    operands = [case.whole(name, 2, 37) for name in ("u8", "f64", "c64")]
    case.add(lambda *operands: lax.sort(operands, num_keys=2), *operands)
    case.add(jnp.argsort, array([1, np.nan, -np.inf, 0.0, -0.0, np.inf, -1], "f32"))
    yield case


def topk() -> Iterator[Case]:
    case = Written("topk", EXACT)
    forms = [("f32", (2, 3, 11), 4), ("u8", (9,), 9), ("bf16", (2, 2311), 5), ("s64", (1, 40), 1)]
    for name, dims, k in forms:
        x = case.whole(name, *dims, low=0 if name == "u8" else -50, high=50)
        a = case.parameter(x)
        for largest, keys in {"true": -array(x, "f64"), "false": x}.items():
            best = array(np.argsort(array(keys, "f64"), kind="stable")[..., :k], "s32")
            operation = f"topk({a}), k={k}, largest={largest}"
            case.expect_tuple([np.take_along_axis(x, best, -1), best], operation)
    x = array([-0.0, np.nan, 0.0, np.inf, -np.inf], "f32")
    case.expect_tuple(lax.top_k(x, 4), f"topk({case.parameter(x)}), k=4, largest=true")
    yield case


FAMILIES = [reduce, windows, scans, sort, topk]
