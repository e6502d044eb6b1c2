"""Each elementwise opcode on each type, on ordinary values and on the edges of its domain."""

import math
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np
from case import COMPLEX, EXACT, FLOATS, INTEGERS, TYPES, Array, Case, Written, array
from jax import lax

Functions = dict[str, Callable[..., Any]]

INF, NAN = math.inf, math.nan
COMPARISONS = {
    name: getattr(operator, name.lower()) for name in ["EQ", "NE", "LT", "LE", "GT", "GE"]
}

ANALYTIC: Functions = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atanh": np.arctanh,
    "cosh": np.cosh,
    "cosine": np.cos,
    "exp2": np.exp2,
    "exponential": np.exp,
    "exponential-minus-one": np.expm1,
    "log": np.log,
    "log-plus-one": np.log1p,
    "log2": np.log2,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sine": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}
EXACT_UNARY: Functions = {
    "abs": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "imag": np.imag,
    "negate": np.negative,
    "real": np.real,
    "round-nearest-afz": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "round-nearest-even": np.rint,
    "sign": np.sign,
}
EXACT_BINARY: Functions = {
    "add": np.add,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": np.multiply,
    "subtract": np.subtract,
}


def float_operands(name: str) -> tuple[Array, Array]:
    x = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 0.3, -0.07, 3.7, -9.2, INF, -INF, NAN, 2]
    y = [0.0, 1.5, -0.0, 3, NAN, INF, 1.5, -2, 2, 0.7, -0.3, 1.1, 0.5, INF, 3, 0, -INF]
    return array(x, name), array(y, name)


def integer_operands(name: str) -> tuple[Array, Array]:
    info = np.iinfo(TYPES[name])
    x = [0, 1, -1, 7, -7, 100, info.min, info.max, 5, -1, 3, info.min, -9, 2, 77, -1, 12]
    y = [0, -3, -5, 2, 2, 0, -1, 1, info.bits, info.bits - 1, 5, 1, -2, -1, 77, info.bits, 3]
    first, second = (array(np.array([v % 2**64 for v in it], np.uint64), name) for it in (x, y))
    return first, second


def apply(case: Written, functions: Functions, *operands: Array) -> None:
    """Expects each of the functions, worked out in the widest type and rounded once."""
    names = ", ".join(map(case.parameter, operands))
    wide = [x.astype(np.complex128 if np.iscomplexobj(x) else np.float64) for x in operands]
    for opcode, function in functions.items():
        result = function(*wide)
        like = operands[0] if np.iscomplexobj(result) else operands[0].real
        case.expect(result.astype(like.dtype), f"{opcode}({names})")


def float_arithmetic() -> Iterator[Case]:
    case = Written("float_arithmetic", EXACT)
    for name in FLOATS:
        x, y = float_operands(name)
        apply(case, EXACT_UNARY, x)
        apply(case, {**EXACT_BINARY, "remainder": np.fmod}, x, y)
        case.expect(np.isfinite(x), f"is-finite({case.parameter(x)})")
    yield case


def float_functions() -> Iterator[Case]:
    for title, names in {"narrow": FLOATS[:4], "wide": FLOATS[4:]}.items():
        case = Written(f"{title}_float_functions")
        for name in names:
            x, y = float_operands(name)
            apply(case, {**ANALYTIC, "cbrt": np.cbrt, "erf": np.vectorize(math.erf)}, x)
            apply(case, {"atan2": np.arctan2, "divide": np.divide, "power": np.power}, x, y)
        yield case


def complex_functions() -> Iterator[Case]:
    ordinary = [0.3 + 0.4j, -1.2 + 2.1j, 3 - 0.2j, -0.6 - 0.7j, 1e-3 - 2e-3j, 9 + 5j, -25 + 1j]
    on_cuts = [complex(-2, 0.0), complex(-2, -0.0), complex(3, -0.0), complex(-0.0, 1.5)]
    for name in COMPLEX:
        case = Written(f"{name}_functions")
        x = array(ordinary + on_cuts, name)
        y = np.roll(x, 3) / 4
        parts = {key: EXACT_UNARY[key] for key in ("abs", "imag", "negate", "real", "sign")}
        # NumPy's complex log1p loses the digits of a small argument.
        precise = {"log-plus-one": lambda z: np.log1p(z.astype(np.clongdouble))}
        apply(case, {**ANALYTIC, **parts, **precise}, x)
        apply(case, {**EXACT_BINARY, "divide": np.divide, "power": np.power}, x, y)
        apply(case, {"atan2": lambda a, b: np.asarray(lax.atan2(a, b))}, x[:7], y[:7] + 0.5j)
        case.expect(x, f"complex({case.parameter(x.real)}, {case.parameter(x.imag)})")

        huge = float(np.finfo(TYPES[name]).max) / 2
        edges = array([0, complex(huge, huge), 1 / huge**0.75, complex(INF, 1), -1j, NAN], name)
        apply(case, {"abs": np.abs, "log": np.log, "sqrt": np.sqrt}, edges)
        apply(
            case, {"exponential": np.exp, "tanh": np.tanh}, array([INF, -INF, 0, -800 + 1j], name)
        )
        quotients = [(1 + 1j, 0, complex(INF, INF)), (1 + 2j, INF, 0), (huge, huge * 1j, -1j)]
        top, bottom, result = (array(it, name) for it in zip(*quotients, strict=True))
        case.expect(result, f"divide({case.parameter(top)}, {case.parameter(bottom)})")
        yield case


def integer_arithmetic() -> Iterator[Case]:
    case = Written("integer_arithmetic")
    for name in INTEGERS:
        x, y = integer_operands(name)
        a, b = case.parameter(x), case.parameter(y)
        unary: Functions = {
            "count-leading-zeros": lax.clz,
            "negate": np.negative,
            "not": np.invert,
            "popcnt": lax.population_count,
            **({"abs": np.abs, "sign": np.sign} if name[0] == "s" else {}),
        }
        binary: Functions = {
            **EXACT_BINARY,
            "and": np.bitwise_and,
            "divide": lax.div,
            "or": np.bitwise_or,
            "power": lambda x, y: np.where(y >= 0, x ** np.abs(y), (np.abs(x) == 1) * x ** (y % 2)),
            "remainder": lax.rem,
            "shift-left": lax.shift_left,
            "shift-right-arithmetic": lax.shift_right_arithmetic,
            "shift-right-logical": lax.shift_right_logical,
            "xor": np.bitwise_xor,
        }
        for opcode, function in unary.items():
            case.expect(function(x), f"{opcode}({a})")
        for opcode, function in binary.items():
            case.expect(function(x, y), f"{opcode}({a}, {b})")
    x, y = array([0, 0, 1, 1], "pred"), array([0, 1, 0, 1], "pred")
    a, b = case.parameter(x), case.parameter(y)
    logic = {"and": x & y, "or": x | y, "xor": x ^ y, "maximum": x | y, "minimum": x & y}
    for opcode, result in {**logic, "add": x | y, "multiply": x & y}.items():
        case.expect(result, f"{opcode}({a}, {b})")
    case.expect(~x, f"not({a})")
    yield case


def whole_products() -> Iterator[Case]:
    """Operations that use the bits of a product which its type has no room for."""
    case = Written("whole_products", EXACT)
    for name in [*INTEGERS, "s4", "u4"]:
        limits = ml_dtypes.iinfo(array([], name).dtype)
        edges = [int(limits.min), int(limits.max), int(limits.max) // 3, int(limits.min) // 5, 0, 3]
        x, y = zip(*((a, b) for a in edges for b in edges), strict=True)
        high = [a * b >> limits.bits for a, b in zip(x, y, strict=True)]
        lhs, rhs, result = (np.array(it, limits.dtype) for it in (x, y, high))
        case.expect(result, f"mulhi({case.parameter(lhs)}, {case.parameter(rhs)})")
    for name in ["f16", "bf16", "f32", "f64"]:
        unit = float(ml_dtypes.finfo(TYPES[name]).eps)
        operands = [1 + 4 * unit, 2, INF], [1 - 4 * unit, 3, 0], [-1, 4, 1]
        names = ", ".join(case.parameter(array(it, name)) for it in operands)
        case.expect(array([-16 * unit**2, 10, NAN], name), f"fma({names})")
    yield case


def operands_of(name: str) -> tuple[Array, Array]:
    if name in FLOATS:
        return float_operands(name)
    if name in COMPLEX:
        return array([1 + 2j, 1 + 2j, -3j, 2.5, 1], name), array(
            [1 + 2j, 1 + 3j, 1, 2 + 9j, 1j], name
        )
    if name == "pred":
        return array([0, 0, 1, 1], name), array([0, 1, 0, 1], name)
    return integer_operands(name)


def total_order_key(x: Array) -> Array:
    bits = x.view(f"i{x.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def comparisons() -> Iterator[Case]:
    case = Written("compare_select_clamp", EXACT)
    for name in TYPES:
        x, y = operands_of(name)
        a, b = case.parameter(x), case.parameter(y)
        for direction, holds in COMPARISONS.items():
            outcome = case.expect(holds(x, y), f"compare({a}, {b}), direction={direction}")
        case.expect(np.where(x >= y, x, y), f"select({outcome}, {a}, {b})")
        if name in FLOATS:
            negated = case.parameter(-y)
            for direction in ("EQ", "LT", "GE"):
                case.expect(
                    COMPARISONS[direction](total_order_key(x), total_order_key(-y)),
                    f"compare({a}, {negated}), direction={direction}, type=TOTALORDER",
                )
        low = array(1, name)
        case.expect(np.minimum(np.maximum(low, x), y), f"clamp({case.parameter(low)}, {a}, {b})")
    case.expect(y, f"select({case.parameter(array(0, 'pred'))}, {a}, {b})")
    yield case


def saturate(value: float, dtype: Any) -> int:
    info = np.iinfo(dtype)
    return 0 if math.isnan(value) else int(min(max(value, info.min), info.max))


def convert(x: Array, name: str) -> Array:
    real = x if name in COMPLEX else x.real
    if real.dtype.kind in "biu":
        return array(real, name)
    if name in INTEGERS:
        return np.array([saturate(float(v), TYPES[name]) for v in real], TYPES[name])
    return array(real.astype(np.complex128 if name in COMPLEX else np.float64), name)


def conversions() -> Iterator[Case]:
    case = Written("convert", EXACT)
    for source in TYPES:
        x = operands_of(source)[0]
        if source in FLOATS:
            x = np.append(x, array([200, -200, 464, 465, 7e4, -3e9, 1e19, 1e30, 2**-10], source))
        a = case.parameter(x)
        for target in TYPES:
            if target != source:
                case.expect(convert(x, target), f"convert({a})")
    # Just above a tie, which rounding to an intermediate type first would hide.
    for source, target in [("s64", "f32"), ("u64", "f32"), ("f64", "f16")]:
        tie = Fraction(1, 2 ** (ml_dtypes.finfo(TYPES[target]).nmant + 1))
        scale = 1 if source == "f64" else 2**60
        above = (1 + tie) * scale + (Fraction(1, 2**40) if source == "f64" else 1)
        x = array([float(above) if source == "f64" else int(above)], source)
        case.expect(array([float((1 + 2 * tie) * scale)], target), f"convert({case.parameter(x)})")
    yield case


def bit_patterns() -> Iterator[Case]:
    case = Written("bit_patterns", EXACT)
    for name in FLOATS:
        x = np.append(float_operands(name)[0], array([1.375, 1.625, 31, 200, 0.02], name))
        a = case.parameter(x)
        for exponent, mantissa in [(3, 2), (4, 1), (8, 0)]:
            case.expect(
                lax.reduce_precision(x, exponent, mantissa),
                f"reduce-precision({a}), exponent_bits={exponent}, mantissa_bits={mantissa}",
            )
        bits = case.expect(x.view(f"u{x.itemsize}"), f"bitcast-convert({a})")
        case.expect(x, f"bitcast-convert({bits})")
    for narrow, wide in [("u8", "s32"), ("s16", "u64"), ("u32", "s64"), ("c64", "c128")]:
        x = case.whole(wide, 5, high=99) if wide in COMPLEX else integer_operands(wide)[0]
        split = x.view(TYPES[narrow]).reshape(len(x), -1)
        case.expect(split, f"bitcast-convert({case.parameter(x)})")
        case.expect(x, f"bitcast-convert({case.parameter(split)})")
    yield case


FAMILIES = [
    float_arithmetic,
    float_functions,
    complex_functions,
    integer_arithmetic,
    whole_products,
    comparisons,
    conversions,
    bit_patterns,
]
