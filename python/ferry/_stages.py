"""A function of `ferry.jit` on its way from traced to compiled. JAX is imported on first use."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ferry import _native, _types
from ferry._array import Array
from ferry._executable import Executable
from ferry._leaves import Source, take_array


def _check_values(name: str, results: Sequence[Array], nans: bool, infs: bool) -> None:
    import jax.numpy as jnp

    for i, result in enumerate(results):
        if jnp.issubdtype(result.dtype, jnp.inexact):
            values = np.asarray(result)
            for kind, is_wanted, test in (("nan", nans, np.isnan), ("inf", infs, np.isinf)):
                if is_wanted and test(values).any():
                    raise FloatingPointError(
                        f"invalid value ({kind}) encountered in {name}, in result {i}"
                    )


class MemoryAnalysis(NamedTuple):
    """With the names that JAX gives them. Each array counts in its home."""

    argument_size_in_bytes: int
    output_size_in_bytes: int
    host_argument_size_in_bytes: int
    host_output_size_in_bytes: int
    peak_memory_in_bytes: int
    host_peak_memory_in_bytes: int


class Compiled:
    """Takes the arguments that it was lowered for, without the static ones."""

    def __init__(self, executable: Executable, name: str, argument_tree: Any, result: Any) -> None:
        import jax

        from ferry import _lowering

        self.executable = executable
        self._jax = jax
        self._name = name
        self._argument_tree = argument_tree
        results, self.result_tree = jax.tree.flatten(result)
        converters = enumerate(map(_lowering.result_converter, results))
        self._converters = {i: it for i, it in converters if it}  # For all but a plain `Array`.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values, tree = self._jax.tree.flatten((args, kwargs))
        if tree != self._argument_tree:
            raise TypeError(f"found the arguments {tree}, expected {self._argument_tree}")
        x64, executable = self._jax.config.jax_enable_x64, self.executable
        sources = [take_array(it, executable.device, x64)[0] for it in values]
        for i, source in enumerate(sources):
            executable._check(i, source)
        return self.run(sources)

    def run(self, sources: Sequence[Source]) -> Any:
        results: list[Any] = self.executable._run(sources)
        config = self._jax.config
        if config.jax_debug_nans or config.jax_debug_infs:
            _check_values(self._name, results, config.jax_debug_nans, config.jax_debug_infs)
        for i, convert in self._converters.items():
            results[i] = convert(results[i])
        return self.result_tree.unflatten(results)

    def memory_analysis(self) -> MemoryAnalysis:
        executable = self.executable
        sizes = [
            sum(_types.buffer_bytes(it.shape, it.dtype) for it in specs if it.memory_kind == kind)
            for kind in ("device", "pinned_host")
            for specs in (executable.parameters, executable.results)
        ]
        return MemoryAnalysis._make((*sizes, *_native.footprint(executable._handle)))

    def cost_analysis(self) -> dict[str, str]:
        return {"report": self.executable.report()}


class Lowered:
    """A traced function, of which nothing is compiled yet."""

    def __init__(self, text: str, out_info: Any, finish: Callable[[], Compiled]) -> None:
        self._text = text
        self._finish = finish
        self.out_info = out_info

    def as_text(self) -> str:
        """HLO, as the tools take it."""
        return self._text

    def compile(self) -> Compiled:
        return self._finish()
