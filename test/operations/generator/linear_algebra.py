"""Dots, convolutions, Fourier transforms, factorizations and solves."""

import itertools
from collections.abc import Iterator
from functools import partial

import jax.numpy as jnp
import numpy as np
from case import COMPLEX, EXACT, TYPES, Case, Traced, Written, array
from jax import lax

LAPACK_TYPES = ["f32", "f64", *COMPLEX]


def dot() -> Iterator[Case]:
    case = Traced("dot", EXACT)
    for name in TYPES:
        case.add(lax.dot, case.whole(name, 3, 5, high=2), case.whole(name, 5, 7, high=2))
    for name, result in [("bf16", "f32"), ("f16", "f32"), ("s8", "s32"), ("f8e4m3fn", "f32")]:
        wide = partial(lax.dot, preferred_element_type=TYPES[result])
        case.add(wide, *(case.whole(name, *it, low=-99, high=99) for it in [(5, 16), (16, 3)]))
    forms = [
        ((7,), (7,), [0], [0], [], []),
        ((3,), (5,), [], [], [], []),
        ((33, 17), (17,), [1], [0], [], []),
        ((17, 33), (35, 17), [0], [1], [], []),
        ((2, 3, 5), (2, 5, 7), [2], [1], [0], [0]),
        ((3, 2, 5, 4), (4, 5, 7, 2), [2], [1], [3, 1], [0, 3]),
        ((3, 5, 2, 4), (4, 6, 5), [3, 1], [0, 2], [], []),
        ((3, 5), (5, 3), [], [], [0, 1], [1, 0]),
    ]
    for (lhs, rhs, *numbers), name in itertools.product(forms, ["f32", "s32"]):
        general = partial(lax.dot_general, dimension_numbers=(numbers[:2], numbers[2:]))
        case.add(general, case.whole(name, *lhs, low=-3), case.whole(name, *rhs, low=-3))
    yield case


def convolution() -> Iterator[Case]:
    case = Traced("convolution", EXACT)
    channels_last = ("NHWC", "HWIO", "NHWC")
    forms = [
        ((2, 3, 11), (5, 3, 4), [2], "SAME", {}),
        ((2, 7, 9, 3), (3, 2, 3, 5), [1, 2], "VALID", {"dimension_numbers": channels_last}),
        ((1, 2, 5, 4), (3, 2, 2, 3), [1, 1], [(2, -1), (0, 3)], {"lhs_dilation": [2, 3]}),
        ((1, 2, 9, 8), (3, 2, 2, 3), [2, 1], "SAME", {"rhs_dilation": [3, 2]}),
        ((2, 6, 5, 5), (9, 2, 3, 3), [1, 1], "SAME", {"feature_group_count": 3}),
        ((2, 5, 7), (5, 1, 3), [1], "SAME", {"feature_group_count": 5}),
        ((4, 3, 7), (6, 3, 3), [1], "VALID", {"batch_group_count": 2}),
        ((1, 2, 4, 5, 3), (3, 2, 2, 2, 2), [1, 2, 1], "SAME", {}),
        ((3, 4), (5, 4), [], "VALID", {}),
    ]
    others = [(forms[1], name) for name in ("s32", "f16", "bf16", "f64", "c64")]
    for (lhs, rhs, strides, padding, options), name in [(it, "f32") for it in forms] + others:
        conv = partial(lax.conv_general_dilated, window_strides=strides, padding=padding, **options)
        case.add(conv, case.whole(name, *lhs, low=-3), case.whole(name, *rhs, low=-3))
    yield case


def fft() -> Iterator[Case]:
    # An element's error is relative to the size of the whole transform, not to its own.
    for real, name, atol in [("f32", "c64", 2e-5), ("f64", "c128", 1e-13)]:
        case = Traced(f"{name}_fft", {"atol": atol})
        for dims, axes in [
            ((2, 13), [1]),
            ((16,), [0]),
            ((2, 3, 6), [1, 2]),
            ((3, 2, 5), [0, 1, 2]),
        ]:
            x = case.normal(real, *dims)
            spectrum = array(np.fft.rfftn(x, axes=axes), name)
            case.add(partial(jnp.fft.fftn, axes=axes), case.normal(name, *dims))
            case.add(partial(jnp.fft.ifftn, axes=axes), case.normal(name, *dims))
            case.add(partial(jnp.fft.rfftn, axes=axes), x)
            case.add(partial(jnp.fft.irfftn, s=dims[axes[0] :], axes=axes), spectrum)
        yield case


def cholesky() -> Iterator[Case]:
    case = Written("cholesky")
    for name, dims in itertools.product(LAPACK_TYPES, [(1, 1), (2, 5, 5)]):
        root = case.normal(name, *dims)
        x = array(root @ root.conj().mT + 9 * np.eye(dims[-1]), name)
        lower = np.linalg.cholesky(x)
        case.expect(lower, f"cholesky({case.parameter(np.tril(x))}), lower=true")
        case.expect(lower.conj().mT, f"cholesky({case.parameter(np.triu(x))}), lower=false")
    yield case


def triangular_solve() -> Iterator[Case]:
    case = Written("triangular_solve")
    flags = list(itertools.product([False, True], repeat=3))
    for name, batch in zip(LAPACK_TYPES, [(2,), (), (2, 1), (2,)], strict=True):
        a = array(case.normal(name, *batch, 5, 5) / 4 + 2 * np.eye(5), name)
        sides = {True: case.normal(name, *batch, 5, 2), False: case.normal(name, *batch, 3, 5)}
        lhs, rhs = case.parameter(a), {left: case.parameter(b) for left, b in sides.items()}
        forms = list(itertools.product(flags, ["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]))
        for (left, lower, unit), transpose in forms if name == "c64" else forms[::5]:
            options = {"left_side": left, "lower": lower, "unit_diagonal": unit}
            solution = lax.linalg.triangular_solve(
                a,
                sides[left],
                transpose_a=transpose != "NO_TRANSPOSE",
                conjugate_a=transpose == "ADJOINT",
                **options,
            )
            text = ", ".join(f"{key}={str(value).lower()}" for key, value in options.items())
            operation = f"triangular-solve({lhs}, {rhs[left]}), {text}, transpose_a={transpose}"
            case.expect(solution, operation)
    yield case


FAMILIES = [dot, convolution, fft, cholesky, triangular_solve]
