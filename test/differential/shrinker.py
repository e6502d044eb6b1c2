"""Reduces a failing program by trying small edits, keeping each after which it still fails."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from functools import partial

from program import Block, Counter, Kind, Op, Program, Value

Edit = Callable[[], None]


def _redirect(block: Block, old: Value, new: Value) -> None:
    for values in (block.results, *(op.operands for op in block.ops)):
        values[:] = [new if value is old else value for value in values]


def _make_constant(block: Block, value: Value, position: int) -> None:
    scalar, splat = Value(value.type.with_dims(())), Value(value.type)
    one = "true" if value.type.element == "pred" else "1"
    ops = [Op(Kind.PLAIN, [], [scalar], f"constant({one})")]
    if value.type.dims:
        ops.append(Op(Kind.PLAIN, [scalar], [splat], "broadcast($), dimensions={}"))
    _redirect(block, value, ops[-1].results[0])
    block.ops[position:position] = ops


def _is_constant(op: Op) -> bool:
    return op.text.startswith(("constant", "after-all")) or op.text == "broadcast($), dimensions={}"


def _inline(block: Block, op: Op, inner: Block) -> None:
    """Runs `inner` once in place of `op`."""
    arguments = op.operands[len(op.operands) - len(inner.parameters) :]
    for parameter, argument in zip(inner.parameters, arguments, strict=True):
        _redirect(inner, parameter, argument)
    position = block.ops.index(op)
    block.ops[position : position + 1] = inner.ops
    for old, new in zip(op.results, inner.results, strict=True):
        _redirect(block, old, new)


def _drop_result(program: Program, i: int) -> None:
    del program.entry.results[i], program.host_results[i], program.donations[i]


def _op_edits(block: Block, op: Op) -> Iterator[Edit]:
    for inner in op.blocks:
        yield partial(_inline, block, op, inner)
    for result in op.results:
        for operand in op.operands:
            if operand.type == result.type and not op.guard:
                yield partial(_redirect, block, result, operand)
        if not _is_constant(op):
            yield partial(_make_constant, block, result, block.ops.index(op))
    for name, plain in (
        ("marked", False),
        ("nested", False),
        ("layout", ""),
        ("counter", Counter()),
    ):
        if getattr(op, name) != plain:
            yield partial(setattr, op, name, plain)
    if op.kind == Kind.LOOP:
        if op.trips is None or op.trips > 2:
            yield partial(setattr, op, "trips", 2)
        body = op.blocks[0]
        for i, slot in enumerate(body.parameters[1:]):
            if body.results[i] is not slot:
                yield partial(body.results.__setitem__, i, slot)


def _edits(program: Program) -> Iterator[Edit]:
    """Those that remove the most come first."""
    entry = program.entry
    for i in range(len(entry.results)):
        if len(entry.results) > 1:
            yield partial(_drop_result, program, i)
    for block in entry.walk():
        for op in reversed(block.ops):
            yield from _op_edits(block, op)
    for i, result in enumerate(entry.results):
        if program.donations[i] is not None:
            yield partial(program.donations.__setitem__, i, None)
        if program.host_results[i]:
            yield partial(program.host_results.__setitem__, i, False)
        for op in entry.ops:
            if result in op.results:
                for value in op.operands:
                    if value.type.element != "token":
                        yield partial(_return_instead, program, i, value)
    if program.tupled:
        yield partial(setattr, program, "tupled", 0)
    for parameter in entry.parameters:
        if parameter.on_host:
            yield partial(setattr, parameter, "on_host", False)


def _return_instead(program: Program, i: int, value: Value) -> None:
    program.entry.results[i] = value
    program.donations[i] = None


def _used(block: Block) -> set[Value]:
    return {*block.results, *(operand for op in block.ops for operand in op.operands)}


def _prune_interface(op: Op, needed: set[Value]) -> None:
    """Drops the unused results and arguments of an op with blocks."""
    for i in reversed(range(len(op.results))):
        if op.results[i] in needed:
            continue
        if op.kind == Kind.LOOP:
            body = op.blocks[0]
            others = Block([], body.ops, body.results[:i] + body.results[i + 1 :])
            if body.parameters[i + 1] in _used(others):
                continue
            del body.parameters[i + 1], op.operands[i + 1]
        del op.results[i]
        for block in op.blocks:
            del block.results[i]
    for block in op.blocks:
        _prune(block)
    if op.kind != Kind.LOOP:
        for back in range(len(op.blocks[0].parameters), 0, -1):
            if not any(block.parameters[-back] in _used(block) for block in op.blocks):
                del op.operands[-back]
                for block in op.blocks:
                    del block.parameters[-back]


def _prune(block: Block) -> None:
    needed = set(block.results)
    for op in block.ops[::-1]:
        if needed.isdisjoint(op.results):
            block.ops.remove(op)
            continue
        if op.blocks:
            _prune_interface(op, needed)
        needed.update(op.operands)


def shrink(program: Program, fails: Callable[[Program], bool]) -> Program:
    """Returns a program that `fails`, and that no single edit makes simpler."""
    seen = {str(program)}
    improved = True
    while improved:
        improved = False
        position = 0
        while True:
            candidate = copy.deepcopy(program)
            edits = list(_edits(candidate))
            if position >= len(edits):
                break
            edits[position]()
            _prune(candidate.entry)
            used = _used(candidate.entry)
            candidate.entry.parameters = [it for it in candidate.entry.parameters if it in used]
            text = str(candidate)
            is_new = text not in seen
            seen.add(text)
            if is_new and fails(candidate):
                program, improved = candidate, True
            else:
                position += 1
    return program
