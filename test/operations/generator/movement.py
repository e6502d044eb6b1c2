"""Operations that rearrange elements, gather and scatter among them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from case import EXACT, TYPES, Case, Traced, Written, array
from jax import lax

ONE_OF_EACH_WIDTH = ["pred", "bf16", "f32", "s64", "c128"]


def rearrange(x: Any, y: Any, start: Any) -> list[Any]:
    return [
        x.transpose(2, 0, 1),
        lax.rev(x, [0, 2]),
        lax.slice(x, [1, 0, 1], [3, 5, 7], [1, 2, 3]),
        lax.broadcast_in_dim(y, [2, 3, 2, 5, 3], [0, 2, 4]),
        lax.concatenate([x[:2, :2], y, y], 2),
        lax.pad(y, x[0, 0, 1], [(1, 0, 2), (-1, 2, 1), (0, -2, 1)]),
        lax.dynamic_slice(x, list(start), [2, 3, 4], allow_negative_indices=False),
        lax.dynamic_update_slice(x, y, list(start), allow_negative_indices=False),
        x.transpose(1, 0, 2).reshape(7, 15)[:, 2:9].T,
    ]


def movement() -> Iterator[Case]:
    case = Traced("movement", EXACT)
    for name, index in zip(ONE_OF_EACH_WIDTH, ["s8", "u8", "s32", "s64", "u32"], strict=True):
        x, y = case.whole(name, 3, 5, 7, high=99), case.whole(name, 2, 2, 3, high=99)
        case.add(rearrange, x, y, array([-1, 9, 2], index))
    for name in ["u8", "f16", "f32", "c64"]:
        case.add(lambda x: x.transpose(0, 2, 1), case.whole(name, 2, 33, 67))
    yield case


def iota_and_layouts() -> Iterator[Case]:
    case = Written("iota_and_layouts", EXACT)
    for name in list(TYPES)[1:]:
        case.expect(array(np.indices((2, 5, 3))[1], name), "iota(), iota_dimension=1")
    x = array(np.arange(24).reshape(2, 3, 4), "f32")
    a = case.parameter(x)
    moved = case.expect(x, f"copy({a})", "{0,2,1}")
    case.expect(x.transpose(1, 2, 0).reshape(6, 4), f"bitcast({moved})", "{1,0}")
    case.expect(x.reshape(6, 4).T, f"bitcast({a})", "{0,1}")
    case.expect(x.reshape(4, 6), f"reshape({moved})", "{0,1}")
    case.expect(x + x, f"add({moved}, {a})", "{1,0,2}")
    case.expect(
        np.broadcast_to(x[:, :, None], (2, 3, 2, 4)), f"broadcast({a}), dimensions={{0,1,3}}"
    )
    case.expect(array([[1, -2], [3, 4]], "s16"), "constant({{1, -2}, {3, 4}})", "{0,1}")
    yield case


def gather() -> Iterator[Case]:
    case = Traced("gather", EXACT)
    numbers = lax.GatherDimensionNumbers
    forms = [
        (numbers((1, 2), (0,), (0,)), (1, 5, 7), (6, 1)),
        (numbers((0, 2, 4), (), (2, 0)), (2, 3, 4), (3, 2, 2)),
        (numbers((), (0, 1, 2), (0, 1, 2)), (1, 1, 1), (11, 3)),
        (numbers((1,), (1,), (1,), (0,), (1,)), (1, 1, 3), (5, 4, 1)),
        (numbers((), (1,), (1,), (0, 2), (2, 0)), (1, 1, 1), (7, 2, 4, 1)),
    ]
    indices = ["s32", "u8", "s64", "s16", "s32"]
    for (form, sizes, dims), name, index in zip(forms, ONE_OF_EACH_WIDTH, indices, strict=True):
        take = partial(
            lax.gather, dimension_numbers=form, slice_sizes=sizes, mode="promise_in_bounds"
        )
        for type_name in (name, "s32"):
            x = case.whole(type_name, 4, 5, 7, high=99)
            case.add(take, x, case.whole(index, *dims, low=-2, high=9))
    yield case


def scatter() -> Iterator[Case]:
    case = Traced("scatter", EXACT)
    numbers = lax.ScatterDimensionNumbers
    rows = numbers((1,), (0,), (0,))
    for name in list(TYPES)[1:]:
        for combine in [lax.scatter_add, lax.scatter_max]:
            case.add(
                partial(combine, dimension_numbers=rows, mode="drop"),
                case.whole(name, 5, 3, high=2),
                case.whole("s32", 7, 1, low=-1, high=6),
                case.whole(name, 7, 3, high=2),
            )
    forms = [
        (numbers((0, 2), (1,), (2, 1)), (6, 2), (4, 6, 3)),
        (numbers((2,), (1,), (1,), (0,), (1,)), (3, 4, 1), (3, 4, 5)),
        (numbers((), (0, 1, 2), (0, 1, 2)), (301, 3), (301,)),
    ]
    for form, index_dims, update_dims in forms:
        case.add(
            partial(lax.scatter_add, dimension_numbers=form, mode="drop"),
            case.whole("f32", 4, 5, 7),
            case.whole("s64", *index_dims, low=-1, high=7),
            case.whole("f32", *update_dims),
        )
    for name in ONE_OF_EACH_WIDTH:
        x, update = case.whole(name, 7, 3), case.whole(name, 3, 3, high=99)
        case.add(lambda x, i, u: x.at[i].set(u), x, array([5, 0, 3], "s32"), update)
    case.add(jax.grad(lambda x, i: x[i].sum()), case.whole("f32", 9), case.whole("s32", 5, 3))
    yield case


def empty_arrays() -> Iterator[Case]:
    case = Written("empty_arrays", EXACT)
    case.computations = """
sum {
  x = f32[] parameter(0)
  y = f32[] parameter(1)
  ROOT sum = f32[] add(x, y)
}

less {
  x = f32[] parameter(0)
  y = f32[] parameter(1)
  ROOT less = pred[] compare(x, y), direction=LT
}
"""
    none, x = case.whole("f32", 0, 3), case.whole("f32", 2, 3, high=99)
    e, a = case.parameter(none), case.parameter(x)
    two, at = case.parameter(array(2, "f32")), case.parameter(array(1, "s32"))
    indices = case.parameter(case.whole("s32", 0))
    twos = np.full((2, 3), 2, np.float32)
    case.expect(none, f"exponential({e})")
    case.expect(none.T, f"transpose({e}), dimensions={{1,0}}")
    case.expect(none, f"slice({a}), slice={{[1:1], [0:3]}}")
    case.expect(none, f"sort({e}), dimensions={{1}}, to_apply=less")
    case.expect(jnp.concatenate([x, x]), f"concatenate({e}, {a}, {e}, {a}), dimensions={{0}}")
    case.expect(twos, f"pad({e}, {two}), padding=1_1x0_0")
    case.expect(twos[0], f"reduce({e}, {two}), dimensions={{0}}, to_apply=sum")
    case.expect(none[:, 0], f"reduce({e}, {two}), dimensions={{1}}, to_apply=sum")
    case.expect(
        none.T @ none, f"dot({e}, {e}), lhs_contracting_dims={{0}}, rhs_contracting_dims={{0}}"
    )
    case.expect(x, f"dynamic-update-slice({a}, {e}, {at}, {at})")
    case.expect(
        none,
        f"gather({a}, {indices}), offset_dims={{1}}, collapsed_slice_dims={{0}}, "
        "start_index_map={0}, index_vector_dim=1, slice_sizes={1,3}",
    )
    case.expect(
        x,
        f"scatter({a}, {indices}, {e}), update_window_dims={{1}}, inserted_window_dims={{0}}, "
        "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum",
    )
    case.expect_tuple([x[:, :0], array(x[:, :0], "s32")], f"topk({a}), k=0, largest=true")
    yield case


FAMILIES = [movement, iota_and_layouts, gather, scatter, empty_arrays]
