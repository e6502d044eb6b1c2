"""Training steps without loops, as HLO text."""

from collections.abc import Callable
from dataclasses import dataclass

Dims = tuple[int, ...]


@dataclass(frozen=True)
class Array:
    name: str
    dims: Dims


def listed(values: Dims) -> str:
    return ",".join(map(str, values))


class Tape:
    """Writes a forward pass, and then its gradients in reverse order."""

    def __init__(self, element_type: str) -> None:
        self.element_type = element_type
        self.lines: list[str] = []
        self.parameters: list[Array] = []
        self.pullbacks: list[tuple[Array, Array, Callable[[Array], Array]]] = []

    def shape(self, dims: Dims) -> str:
        return f"{self.element_type}[{listed(dims)}]"

    def emit(self, dims: Dims, text: str) -> Array:
        result = Array(f"v{len(self.lines)}", dims)
        self.lines.append(f"  {result.name} = {self.shape(dims)} {text}")
        return result

    def op(self, opcode: str, *operands: Array) -> Array:
        return self.emit(operands[0].dims, f"{opcode}({', '.join(x.name for x in operands)})")

    def parameter(self, *dims: int) -> Array:
        self.parameters.append(self.emit(dims, f"parameter({len(self.parameters)})"))
        return self.parameters[-1]

    def scaled(self, x: Array, factor: float) -> Array:
        scalar = self.emit((), f"constant({factor})")
        return self.op(
            "multiply", x, self.emit(x.dims, f"broadcast({scalar.name}), dimensions={{}}")
        )

    def row_sums(self, x: Array) -> Array:
        zero = self.emit((), "constant(0)")
        sums = self.emit(
            x.dims[:2], f"reduce({x.name}, {zero.name}), dimensions={{2}}, to_apply=sum"
        )
        return self.emit(x.dims, f"broadcast({sums.name}), dimensions={{0,1}}")

    def contract(self, x: Array, y: Array, x_dims: Dims, y_dims: Dims, *, batched: bool) -> Array:
        kept = [size for i, size in enumerate(x.dims) if i not in x_dims]
        kept += [size for i, size in enumerate(y.dims) if i not in y_dims and i >= batched]
        return self.emit(
            tuple(kept),
            f"dot({x.name}, {y.name}), lhs_contracting_dims={{{listed(x_dims)}}}, "
            f"rhs_contracting_dims={{{listed(y_dims)}}}"
            + ", lhs_batch_dims={0}, rhs_batch_dims={0}"
            * batched,
        )

    def linear(self, x: Array, width: int) -> Array:
        w = self.parameter(x.dims[2], width)
        y = self.contract(x, w, (2,), (0,), batched=False)
        self.pullbacks += [
            (y, x, lambda g: self.contract(g, w, (2,), (1,), batched=False)),
            (y, w, lambda g: self.contract(x, g, (0, 1), (0, 1), batched=False)),
        ]
        return y

    def tanh(self, x: Array) -> Array:
        """Scaled as after a linear layer with weights of unit size."""
        factor = x.dims[2] ** -0.5
        y = self.op("tanh", self.scaled(x, factor))

        def pull(g: Array) -> Array:
            lost = self.op("multiply", g, self.op("multiply", y, y))
            return self.scaled(self.op("subtract", g, lost), factor)

        self.pullbacks.append((y, x, pull))
        return y

    def add(self, x: Array, y: Array) -> Array:
        z = self.op("add", x, y)
        self.pullbacks += [(z, x, lambda g: g), (z, y, lambda g: g)]
        return z

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        factor = 1 / q.dims[2]
        scores = self.contract(q, k, (2,), (2,), batched=True)
        weights = self.op("exponential", self.scaled(scores, factor))
        shares = self.op("divide", weights, self.row_sums(weights))
        context = self.contract(shares, v, (2,), (1,), batched=True)

        def pull_softmax(g: Array) -> Array:
            centred = self.op("subtract", g, self.row_sums(self.op("multiply", g, shares)))
            return self.scaled(self.op("multiply", centred, shares), factor)

        self.pullbacks += [
            (scores, q, lambda g: self.contract(g, k, (2,), (1,), batched=True)),
            (scores, k, lambda g: self.contract(g, q, (1,), (1,), batched=True)),
            (shares, scores, pull_softmax),
            (context, shares, lambda g: self.contract(g, v, (2,), (2,), batched=True)),
            (context, v, lambda g: self.contract(shares, g, (1,), (1,), batched=True)),
        ]
        return context

    def module(self, output: Array) -> str:
        """The gradients of half the output's sum of squares, for all parameters."""
        gradients = {output: output}
        for result, operand, pull in reversed(self.pullbacks):
            part = pull(gradients[result])
            known = gradients.get(operand)
            gradients[operand] = self.op("add", known, part) if known else part
        shapes = ", ".join(self.shape(x.dims) for x in self.parameters)
        names = ", ".join(gradients[x].name for x in self.parameters)
        scalar = self.shape(())
        return "\n".join(
            [
                "HloModule step",
                f"sum {{\n  a = {scalar} parameter(0)\n  b = {scalar} parameter(1)",
                f"  ROOT c = {scalar} add(a, b)\n}}\nENTRY main {{",
                *self.lines,
                f"  ROOT gradients = ({shapes}) tuple({names})\n}}\n",
            ]
        )


def mlp(element_type: str, layers: int, tokens: Dims) -> str:
    tape = Tape(element_type)
    x = tape.parameter(*tokens)
    for _ in range(layers):
        x = tape.tanh(tape.linear(x, tokens[2]))
    return tape.module(x)


def transformer(element_type: str, layers: int, tokens: Dims) -> str:
    tape = Tape(element_type)
    x = tape.parameter(*tokens)
    width = tokens[2]
    for _ in range(layers):
        q, k, v = (tape.tanh(tape.linear(x, width)) for _ in range(3))
        x = tape.add(x, tape.tanh(tape.linear(tape.attend(q, k, v), width)))
        x = tape.add(x, tape.tanh(tape.linear(tape.tanh(tape.linear(x, 4 * width)), width)))
    return tape.module(x)
