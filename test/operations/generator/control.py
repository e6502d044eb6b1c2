"""Control flow, calls of all kinds, tokens, collectives and random bits."""

import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from case import EXACT, TYPES, Array, Case, Traced, Written, array
from jax import lax


def collatz_steps(start: Any) -> Any:
    def step(state: tuple[Any, Any]) -> tuple[Any, Any]:
        n, steps = state
        return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (start, 0))


def nested_scan(x: Any) -> Any:
    def row(carry: Any, values: Any) -> tuple[Any, Any]:
        return lax.scan(lambda c, v: (v - c, c), carry, values, reverse=True)

    return lax.scan(row, x[0, 0], x)


def control_flow() -> Iterator[Case]:
    case = Traced("control_flow", EXACT)
    x, y = case.whole("f32", 5, high=99), case.whole("f32", 5, high=99)
    for n in (0, 1, 7):
        count = array(n, "s32")
        case.add(collatz_steps, count)
        case.add(
            lambda n, x, y: lax.fori_loop(0, n, lambda _, s: (s[1], s[0] + s[1]), (x, y)),
            count,
            x,
            y,
        )
        case.add(lambda n, x: lax.switch(n, [jnp.negative, jnp.flip, lambda x: x], x), count, x)
    case.add(nested_scan, case.whole("s32", 3, 5, 2))
    case.add(lambda x, y: lax.optimization_barrier((x + y, y))[0] * x, x, y)
    yield case


CALLEES = """
sum {
  x = f32[] parameter(0)
  y = f32[] parameter(1)
  ROOT sum = f32[] add(x, y)
}

first {
  pair = (f32[], f32[]) parameter(0)
  ROOT x = f32[] get-tuple-element(pair), index=0
}

second {
  pair = (f32[], f32[]) parameter(0)
  ROOT y = f32[] get-tuple-element(pair), index=1
}

branching_max {
  x = f32[] parameter(0)
  y = f32[] parameter(1)
  greater = pred[] compare(x, y), direction=GT
  pair = (f32[], f32[]) tuple(x, y)
  ROOT z = f32[] conditional(greater, pair, pair), true_computation=first, false_computation=second
}

twice_max_is_over {
  x = f32[] parameter(0)
  y = f32[] parameter(1)
  max = f32[] call(x, y), to_apply=branching_max
  twice = f32[] call(max, max), to_apply=sum
  limit = f32[] constant(130)
  ROOT over = pred[] compare(twice, limit), direction=GT
}

sum_and_max {
  total = f32[] parameter(0)
  most = s32[] parameter(1)
  x = f32[] parameter(2)
  n = s32[] parameter(3)
  sum = f32[] add(total, x)
  max = s32[] maximum(most, n)
  ROOT both = (f32[], s32[]) tuple(sum, max)
}

fused {
  x = f32[7] parameter(0)
  y = f32[7] parameter(1)
  product = f32[7] multiply(x, y)
  difference = f32[7] subtract(product, y)
  ROOT both = (f32[7], f32[7]) tuple(product, difference)
}

negated {
  x = f32[7] parameter(0)
  ROOT negated = f32[7] negate(x)
}

negated_later {
  x = f32[7] parameter(0)
  ROOT negated = f32[7] negate(x)
}

squared {
  x = f32[7] parameter(0)
  ROOT squared = f32[7] multiply(x, x)
}
"""


def calls() -> Iterator[Case]:
    case = Written("calls", EXACT, computations=CALLEES)
    x, y = case.whole("f32", 7, high=99), case.whole("f32", 7, high=99)
    a, b = case.parameter(x), case.parameter(y)
    zero = case.define("f32[]", "constant(0)")
    case.expect(x * x, f"call({a}), to_apply=squared")
    case.expect_tuple([x * y, x * y - y], f"fusion({a}, {b}), kind=kLoop, calls=fused")
    case.expect(
        2 * np.maximum(x, y) > 130, f"map({a}, {b}), dimensions={{0}}, to_apply=twice_max_is_over"
    )
    case.expect(x.max(), f"reduce({a}, {zero}), dimensions={{0}}, to_apply=branching_max")
    for index, result in {-1: y * y, 0: -x, 1: y * y, 2: y * y}.items():
        operands = f"{case.parameter(array(index, 's32'))}, {a}, {b}"
        case.expect(result, f"conditional({operands}), branch_computations={{negated, squared}}")

    at, counts = case.whole("s32", 7), case.whole("s32", 7, high=9)
    where, n = case.parameter(at), case.parameter(counts)
    case.expect_tuple(
        [jnp.asarray(x).at[at].add(y), jnp.asarray(at).at[at].max(counts)],
        f"scatter({a}, {where}, {where}, {b}, {n}), update_window_dims={{}}, "
        "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, "
        "to_apply=sum_and_max",
    )

    copying = case.define("(f32[7], f32[7], u32[])", f"copy-start({a})")
    case.expect(x, f"copy-done({copying})")
    running = case.define("((f32[7]), f32[7], u32[])", f"async-start({b}), calls=negated_later")
    running = case.define("((f32[7]), f32[7], u32[])", f"async-update({running})")
    case.expect(-y, f"async-done({running})")

    token = case.define("token[]", "after-all()")
    state = case.define("(f32[7], token[])", f"tuple({b}, {token})")
    state = case.define("(f32[7], token[])", f"opt-barrier({state})")
    later = case.define("token[]", f"get-tuple-element({state}), index=1")
    case.expect(x, f"add-dependency({a}, {case.define('token[]', f'after-all({token}, {later})')})")

    buffer = case.define("f32[7]", 'custom-call(), custom_call_target="AllocateBuffer"')
    case.expect(y, f"dynamic-update-slice({buffer}, {b}, {case.define('s32[]', 'constant(0)')})")
    case.expect(x, f'custom-call({a}), custom_call_target="Sharding", sharding={{replicated}}')
    yield case


def collectives() -> Iterator[Case]:
    case = Written("collectives", EXACT, computations=CALLEES[: CALLEES.index("\nfirst")])
    x, y = case.whole("f32", 2, 3, high=99), case.whole("f32", 5, high=99)
    a, b = case.parameter(x), case.parameter(y)
    alone = "replica_groups={{0}}"
    case.expect_tuple([x, y], f"all-reduce({a}, {b}), replica_groups={{}}, to_apply=sum")
    case.expect(x, f"reduce-scatter({a}), {alone}, dimensions={{0}}, to_apply=sum")
    case.expect(x, f"all-gather({a}), {alone}, dimensions={{1}}")
    case.expect(x, f"all-to-all({a}), {alone}, dimensions={{1}}")
    case.expect(x, f"collective-broadcast({a}), {alone}")
    case.expect(x, f"collective-permute({a}), source_target_pairs={{{{0,0}}}}")
    case.expect(0 * x, f"collective-permute({a}), source_target_pairs={{}}")
    case.expect(array(0, "u32"), "partition-id()")
    case.expect(array(0, "u32"), "replica-id()")
    yield case


def xla_random_bits(algorithm: str, state: Array, result: Array) -> list[Any]:
    """Through StableHLO, since JAX has no function for a state of three words."""
    words = f"tensor<{len(state)}xui64>"
    bits = f"tensor<{''.join(f'{n}x' for n in result.shape)}ui{8 * result.itemsize}>"
    module = f"""func.func @main(%state: {words}) -> ({words}, {bits}) {{
      %next, %bits = stablehlo.rng_bit_generator %state, algorithm = {algorithm.upper()}
          : ({words}) -> ({words}, {bits})
      return %next, %bits : {words}, {bits}
    }}"""
    backend = jax.extend.backend.get_backend()
    return list(backend.compile_and_load(module, backend.devices()).execute([jnp.asarray(state)]))


def random_bits() -> Iterator[Case]:
    # The counter is about to wrap.
    state = np.array([0x0123456789ABCDEF, 2**64 - 2, 77], np.uint64)
    shapes = [("u32", ()), ("u32", (3, 5, 3)), ("u16", (3, 4, 2)), ("u64", (3, 3)), ("u8", (1, 7))]
    forms = [
        *itertools.product([("three_fry", 2)], shapes),
        *itertools.product([("philox", 3)], shapes[1::2]),
        (("philox", 2), shapes[2]),
        (("default", 2), shapes[1]),
    ]
    case = Written("random_bits")
    states = {words: case.parameter(state[:words]) for words in (2, 3)}
    for (algorithm, words), (name, dims) in forms:
        results = xla_random_bits(algorithm, state[:words], np.empty(dims, TYPES[name]))
        case.expect_tuple(results, f"rng-bit-generator({states[words]}), algorithm=rng_{algorithm}")
    yield case


FAMILIES = [control_flow, calls, collectives, random_bits]
