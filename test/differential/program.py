"""A small structured program, and its text as an HLO module.

Tuples, loop counters and loop conditions exist only in the text. So any edit that keeps the types
right gives a valid module that ends, which is what makes shrinking simple.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

HOST_MARK = ', frontend_attributes={_xla_compute_type="host"}'

# A data-dependent loop runs for its first operand modulo this many iterations.
TRIP_MODULUS = 5

COMPARATORS = {"compare": "LT", "at_least": "GE"}


def commas(items: Sequence[object]) -> str:
    return ",".join(map(str, items))


@dataclass(frozen=True)
class Type:
    element: str
    dims: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"{self.element}[{commas(self.dims)}]"

    @property
    def is_float(self) -> bool:
        return self.element.startswith(("f", "bf"))

    def with_dims(self, dims: Sequence[int]) -> Type:
        return Type(self.element, tuple(dims))

    def in_header(self, on_host: bool) -> str:
        return f"{self}{{{commas(range(len(self.dims))[::-1])}{':S(5)' if on_host else ''}}}"


INDEX = Type("s32")


@dataclass(eq=False)
class Value:
    type: Type
    on_host: bool = False  # Binding for a parameter of the entry, a guess for any other value.
    bound: float = 0  # Of its magnitude, where that is tracked. Infinite if it has fractions.


class Kind(Enum):
    PLAIN = auto()
    BARRIER = auto()
    CALL = auto()
    ASYNC_HOST_CALL = auto()
    CONDITIONAL = auto()  # Operand 0 selects; each branch gets the others.
    LOOP = auto()  # Operand 0 counts trips and parameter 0 the counter; the others are the state.


@dataclass(frozen=True)
class Counter:
    """How a loop counts its iterations."""

    first: int = 0
    stride: int = 1
    test: str = "LT"  # Against the value that ends the loop, or for LE and GE the one before.


@dataclass(eq=False)
class Op:
    kind: Kind
    operands: list[Value]
    results: list[Value]
    text: str = ""  # Of a plain op, with "$" for its operands.
    blocks: list[Block] = field(default_factory=list)
    layout: str = ""
    marked: bool = False
    guard: bool = False  # Whether later sums are exact only because of it.
    nested: bool = False  # Whether its tuples have another tuple inside.
    trips: int | None = None  # Of a counted loop, which ignores operand 0.
    counter: Counter = Counter()


@dataclass(eq=False)
class Block:
    parameters: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Block]:
        yield self
        for op in self.ops:
            for block in op.blocks:
                yield from block.walk()


@dataclass
class Program:
    entry: Block
    host_results: list[bool]
    donations: list[Value | None]  # For each result, the parameter whose buffer it may take.
    tupled: int = 0  # How many of the entry's first parameters arrive in one tuple.

    def __str__(self) -> str:
        return _Printer().module(self)


@dataclass(frozen=True)
class _Structure:
    """How an array or a tuple is nested."""

    shape: str
    elements: tuple[_Structure, ...] = ()


def _tuple_of(elements: Sequence[_Structure]) -> _Structure:
    return _Structure(f"({', '.join(element.shape for element in elements)})", tuple(elements))


def _structure(values: Sequence[Value], nested: bool) -> _Structure:
    leaves = [_Structure(str(value.type)) for value in values]
    return _tuple_of([leaves[0], _tuple_of(leaves[1:])] if nested and leaves else leaves)


class _Body:
    """The lines of one computation."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}

    def emit(self, shape: object, text: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {shape} {text}")
        return name

    def constant(self, value: int) -> str:
        return self.emit(INDEX, f"constant({value})")

    def pack(self, structure: _Structure, leaves: Iterator[str]) -> str:
        if not structure.shape.startswith("("):
            return next(leaves)
        elements = [self.pack(element, leaves) for element in structure.elements]
        return self.emit(structure.shape, f"tuple({', '.join(elements)})")

    def unpack(self, structure: _Structure, name: str) -> list[str]:
        if not structure.shape.startswith("("):
            return [name]
        return [
            leaf
            for i, element in enumerate(structure.elements)
            for leaf in self.unpack(
                element, self.emit(element.shape, f"get-tuple-element({name}), index={i}")
            )
        ]

    def of(self, values: Sequence[Value]) -> list[str]:
        return [self.names[value] for value in values]

    def bind(self, values: Sequence[Value], names: Sequence[str]) -> None:
        self.names.update(zip(values, names, strict=True))

    def take_tuple(self, structure: _Structure) -> list[str]:
        return self.unpack(structure, self.emit(structure.shape, "parameter(0)"))

    def take_parameters(self, values: Sequence[Value], tupled: int = 0) -> None:
        names = self.take_tuple(_structure(values[:tupled], nested=False)) if tupled else []
        rest = enumerate(values[tupled:], start=1 if tupled else 0)
        self.bind(values, names + [self.emit(v.type, f"parameter({i})") for i, v in rest])


def _combine(body: _Body, opcode: str, types: Sequence[Type]) -> None:
    """A comparator of the first of some arrays, or a reducer with an opcode for each of them."""
    if opcode in COMPARATORS:
        body.take_parameters([Value(it) for it in types for _ in range(2)])
        body.emit("pred[]", f"compare(v0, v1), direction={COMPARATORS[opcode]}")
        return
    body.take_parameters([Value(it) for it in [*types, *types]])
    if opcode == "argmax":
        greater = body.emit("pred[]", "compare(v0, v2), direction=GT")
        equal = body.emit("pred[]", "compare(v0, v2), direction=EQ")
        earlier = body.emit("pred[]", "compare(v1, v3), direction=LT")
        tie = body.emit("pred[]", f"and({equal}, {earlier})")
        wins = body.emit("pred[]", f"or({greater}, {tie})")
        texts = [f"select({wins}, v0, v2)", f"select({wins}, v1, v3)"]
    else:
        texts = [f"{it}(v{i}, v{i + len(types)})" for i, it in enumerate(opcode.split("_"))]
    results = [body.emit(it, text) for it, text in zip(types, texts, strict=True)]
    if len(results) > 1:
        body.pack(_tuple_of([_Structure(str(it)) for it in types]), iter(results))


class _Printer:
    def __init__(self) -> None:
        self.computations: list[str] = []
        self.reducers: dict[str, str] = {}

    def module(self, program: Program) -> str:
        entry = program.entry
        tupled = min(program.tupled, len(entry.parameters))
        self.function(entry, nested=False, prefix="ENTRY ", tupled=tupled)
        shapes = [p.type.in_header(p.on_host) for p in entry.parameters]
        if tupled:
            shapes[:tupled] = [f"({', '.join(shapes[:tupled])})"]
        parameters = ", ".join(shapes)
        places = [f"0, {{{i}}}" for i in range(tupled)]
        places += [f"{i}, {{}}" for i in range(1 if tupled else 0, len(shapes))]
        results = ", ".join(
            result.type.in_header(on_host)
            for result, on_host in zip(entry.results, program.host_results, strict=True)
        )
        aliases = ", ".join(
            f"{{{i}}}: ({places[entry.parameters.index(donated)]}, may-alias)"
            for i, donated in enumerate(program.donations)
            if donated in entry.parameters
        )
        header = "HloModule generated"
        if aliases:
            header += f", input_output_alias={{ {aliases} }}"
        header += f", entry_computation_layout={{({parameters})->({results})}}\n"
        return "\n".join([header, *self.computations])

    def finish(self, body: _Body, prefix: str = "", suffix: str = "") -> str:
        """Names a computation whose last line is its root."""
        name = f"c{len(self.computations)}"
        lines = "".join(f"  {line}\n" for line in [*body.lines[:-1], f"ROOT {body.lines[-1]}"])
        self.computations.append(f"{prefix}{name} {{\n{lines}}}{suffix}\n")
        return name

    def function(
        self, block: Block, nested: bool, prefix: str = "", suffix: str = "", tupled: int = 0
    ) -> str:
        body = _Body()
        body.take_parameters(block.parameters, tupled)
        self.ops(body, block)
        body.pack(_structure(block.results, nested), iter(body.of(block.results)))
        return self.finish(body, prefix, suffix)

    def reducer(self, opcode: str, elements: Sequence[str]) -> str:
        key = f"{opcode} {commas(elements)}"
        if key not in self.reducers:
            body = _Body()
            _combine(body, opcode, [Type(element) for element in elements])
            self.reducers[key] = self.finish(body)
        return self.reducers[key]

    def ops(self, body: _Body, block: Block) -> None:
        printers = {
            Kind.PLAIN: self.plain,
            Kind.BARRIER: self.barrier,
            Kind.CALL: self.call,
            Kind.ASYNC_HOST_CALL: self.async_host_call,
            Kind.CONDITIONAL: self.conditional,
            Kind.LOOP: self.loop,
        }
        for op in block.ops:
            body.bind(op.results, printers[op.kind](body, op))

    def plain(self, body: _Body, op: Op) -> list[str]:
        elements = [result.type.element for result in op.results]
        text = re.sub(
            r"(to_apply=|select=|scatter=)(\w+)",
            lambda found: found[1] + self.reducer(found[2], elements),
            op.text,
        )
        text = text.replace("$", ", ".join(body.of(op.operands)))
        if len(op.results) > 1:
            return self.with_tuple_result(body, op, _structure(op.results, nested=False), text)
        return [body.emit(f"{op.results[0].type}{op.layout}", text + HOST_MARK * op.marked)]

    def with_tuple_result(self, body: _Body, op: Op, results: _Structure, text: str) -> list[str]:
        return body.unpack(results, body.emit(results.shape, text + HOST_MARK * op.marked))

    def barrier(self, body: _Body, op: Op) -> list[str]:
        structure = _structure(op.operands, op.nested)
        packed = body.pack(structure, iter(body.of(op.operands)))
        return self.with_tuple_result(body, op, structure, f"opt-barrier({packed})")

    def call(self, body: _Body, op: Op) -> list[str]:
        callee = self.function(op.blocks[0], op.nested)
        text = f"call({', '.join(body.of(op.operands))}), to_apply={callee}"
        return self.with_tuple_result(body, op, _structure(op.results, op.nested), text)

    def async_host_call(self, body: _Body, op: Op) -> list[str]:
        callee = self.function(op.blocks[0], op.nested, suffix=', execution_thread="host"')
        results = _structure(op.results, op.nested)
        start = body.emit(
            f"({_structure(op.operands, nested=False).shape}, {results.shape}, u32[])",
            f"async-start({', '.join(body.of(op.operands))}), "
            f'async_execution_thread="host", calls={callee}',
        )
        return self.with_tuple_result(body, op, results, f"async-done({start})")

    def conditional(self, body: _Body, op: Op) -> list[str]:
        arguments = _structure(op.operands[1:], op.nested)
        results = _structure(op.results, op.nested)
        branches = []
        for block in op.blocks:
            branch = _Body()
            branch.bind(block.parameters, branch.take_tuple(arguments))
            self.ops(branch, block)
            branch.pack(results, iter(branch.of(block.results)))
            branches.append(self.finish(branch))
        packed = body.pack(arguments, iter(body.of(op.operands[1:])))
        operands = ", ".join([body.names[op.operands[0]], *[packed] * len(branches)])
        if op.operands[0].type == INDEX:
            callees = f"branch_computations={{{', '.join(branches)}}}"
        else:
            callees = f"true_computation={branches[0]}, false_computation={branches[1]}"
        return self.with_tuple_result(body, op, results, f"conditional({operands}), {callees}")

    def loop(self, body: _Body, op: Op) -> list[str]:
        """The state is the counter, the op's own values, and a trip count that is not fixed."""
        block = op.blocks[0]
        size = len(block.parameters)
        state = _structure(block.parameters + op.operands[:1] * (op.trips is None), op.nested)

        test = _Body()
        slots = test.take_tuple(state)
        start, stride = op.counter.first, op.counter.stride
        least_bound = start - stride * (op.counter.test in ("LE", "GE"))
        if op.trips is None:
            span = test.emit(INDEX, f"multiply({slots[-1]}, {test.constant(stride)})")
            bound = test.emit(INDEX, f"add({span}, {test.constant(least_bound)})")
        else:
            bound = test.constant(least_bound + stride * op.trips)
        test.emit("pred[]", f"compare({slots[0]}, {bound}), direction={op.counter.test}")

        step = _Body()
        slots = step.take_tuple(state)
        step.bind(block.parameters, slots[:size])
        self.ops(step, block)
        counter = step.emit(INDEX, f"add({slots[0]}, {step.constant(stride)})")
        step.pack(state, iter([counter, *step.of(block.results), *slots[size:]]))

        first = [body.constant(start), *body.of(op.operands[1:])]
        if op.trips is None:
            modulus = body.constant(TRIP_MODULUS)
            first.append(body.emit(INDEX, f"remainder({body.names[op.operands[0]]}, {modulus})"))
        text = (
            f"while({body.pack(state, iter(first))}), "
            f"condition={self.finish(test)}, body={self.finish(step)}"
        )
        return self.with_tuple_result(body, op, state, text)[1:size]
