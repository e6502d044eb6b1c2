"""`ferry.jit`: JAX traces, and Ferry compiles and runs. JAX is imported on first use."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Unpack

from ferry import _native
from ferry._arguments import View, bytes_on_device, to_buffer
from ferry._array import ArraySpec, MemoryKind, array_class
from ferry._device import Device, resolve
from ferry._executable import CompileOptions, Executable, Statistics, check_options
from ferry._leaves import Leaf, Source, take_array, take_array_or_shape
from ferry._stages import Compiled, Lowered


def _as_tuple(items: Any) -> tuple[Any, ...]:
    return (items,) if isinstance(items, int | str) else tuple(items)


def _both_ways(
    function: Callable[..., Any], numbers: tuple[int, ...], names: tuple[str, ...]
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """As in JAX, whichever of the two is left out follows from the other."""
    if bool(numbers) == bool(names):
        return numbers, names
    parameters = inspect.signature(function).parameters.values()
    chosen = {
        number: it.name
        for number, it in enumerate(parameters)
        if it.kind == it.POSITIONAL_OR_KEYWORD and (number in numbers or it.name in names)
    }
    return numbers or tuple(chosen), names or tuple(chosen.values())


class Homes(NamedTuple):
    """Trees like those of a call, with each array's memory kind, and None for what is static."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


class _Call(NamedTuple):
    compiled: Compiled
    sources: list[Any]  # None for a shape.
    leaves: list[Leaf]
    values: list[Any]
    tree: Any
    static: dict[int | str, Any]


def _joined(traced: Any, static: dict[int | str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Puts the static arguments back among the others."""
    args, kwargs = list(traced[0]), dict(traced[1])
    for place, value in static.items():
        if isinstance(place, int):
            args.insert(place, value)
        else:
            kwargs[place] = value
    return tuple(args), kwargs


class JitFunction:
    """See `jit`."""

    def __init__(
        self,
        function: Callable[..., Any],
        shardings: tuple[Any, Any],
        static: tuple[tuple[int, ...], tuple[str, ...]],
        donate_argnums: tuple[int, ...],
        options: CompileOptions,
        donate_argnames: tuple[str, ...] = (),
    ) -> None:
        import jax

        check_options(options)
        functools.update_wrapper(self, function, updated=())
        self._jax = jax
        self._function = function
        self._name = f"jit({getattr(function, '__name__', 'function')})"
        self._in_shardings, self._out_shardings = shardings
        self._static_numbers, self._static_names = static
        self._donation = {
            "donate_argnums": donate_argnums or None,
            "donate_argnames": donate_argnames or None,
        }
        self._options = options
        self._device = resolve(options.get("device"))
        self._cache: dict[tuple[Any, ...], Compiled] = {}
        self._compiling = threading.RLock()
        self._latest: Executable | None = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = self._prepare(args, kwargs, take_array)
        return call.compiled.run(call.sources)

    def compile(self, *args: Any, **kwargs: Any) -> Executable:
        """Compiles for these arguments without running. The result takes and gives leaves.

        A `jax.ShapeDtypeStruct` may stand for any array.
        """
        return self._prepare(args, kwargs, take_array_or_shape).compiled.executable

    def lower(self, /, *args: Any, **kwargs: Any) -> Lowered:
        """As in JAX: `lower(...).compile()` can be called. Takes what `compile` does."""
        traced, named, static = self._split(args, kwargs)
        values, tree = self._jax.tree.flatten((traced, named))
        x64 = self._jax.config.jax_enable_x64
        taken = [take_array_or_shape(it, self._device, x64) for it in values]
        return self._lower(tree, [it[1] for it in taken], static, [it[0] for it in taken])

    def homes(self, /, *args: Any, **kwargs: Any) -> Homes:
        """Where the arguments and the result of such a call live. Takes what `compile` does."""
        call = self._prepare(args, kwargs, take_array_or_shape)
        executable, result_tree = call.compiled.executable, call.compiled.result_tree
        traced = call.tree.unflatten(it.memory_kind for it in executable.parameters)
        result = result_tree.unflatten(it.memory_kind for it in executable.results)
        return Homes(*_joined(traced, dict.fromkeys(call.static)), result)

    def place(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Gives `args` with each array in its home, so that such a call has nothing to move.

        Shapes, numbers, random keys and static arguments come back as they are.
        """
        from ferry import _lowering

        call = self._prepare(args, kwargs, take_array_or_shape)
        mover = call.compiled.executable._mover
        count = call.tree.children()[0].num_leaves
        mover.migrate(call.sources[:count])
        values = list(call.values)
        for i, (_, dtype, kind, is_weak) in enumerate(call.leaves[:count]):
            # Numbers stay numbers, and an `Array` could not keep a key's type.
            if call.sources[i] is not None and not is_weak and not _lowering.is_key(dtype):
                values[i] = mover.placed(i, call.sources[i], kind)
        return _joined(call.tree.unflatten(values), call.static)[0]

    def report(self) -> str:
        """Where memory and time are predicted to go, for the latest arguments."""
        return self._latest_executable().report()

    def stats(self) -> Statistics:
        """Of the latest call."""
        return self._latest_executable().stats()

    def _latest_executable(self) -> Executable:
        if self._latest is None:
            raise _native.Error("nothing is compiled before the first call")
        return self._latest

    def _prepare(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        take: Callable[[Any, Device, bool], tuple[Source | None, Leaf]],
    ) -> _Call:
        static: dict[int | str, Any] = {}
        if self._static_numbers or self._static_names:
            args, kwargs, static = self._split(args, kwargs)
        config = self._jax.config
        x64 = config.jax_enable_x64
        values, tree = self._jax.tree_util.tree_flatten((args, kwargs))
        sources, leaves = [], []
        for value in values:
            source, leaf = take(value, self._device, x64)
            sources.append(source)
            leaves.append(leaf)
        # 1, 1.0 and True are equal, and yet trace differently.
        constants = tuple([(at, type(it), it) for at, it in static.items()]) if static else ()
        settings = (x64, config.jax_default_matmul_precision, config.jax_threefry_partitionable)
        key = (tree, *leaves, constants, settings)
        compiled = self._cache.get(key)
        if compiled is None:
            with self._compiling:
                compiled = (
                    self._cache.get(key) or self._lower(tree, leaves, static, sources).compile()
                )
                self._cache[key] = compiled
        self._latest = compiled.executable
        return _Call(compiled, sources, leaves, values, tree, static)

    def _split(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any], dict[int | str, Any]]:
        """Takes the static arguments out, and gives them by position or name."""
        numbers = {i + len(args) if i < 0 else i for i in self._static_numbers}
        static: dict[int | str, Any] = {i: it for i, it in enumerate(args) if i in numbers}
        static.update((name, kwargs[name]) for name in self._static_names if name in kwargs)
        traced = tuple(it for i, it in enumerate(args) if i not in static)
        return traced, {name: it for name, it in kwargs.items() if name not in static}, static

    def _lower(
        self,
        tree: Any,
        leaves: list[Leaf],
        static: dict[int | str, Any],
        sources: list[Source | None],
    ) -> Lowered:
        from ferry import _lowering

        stated = self._in_shardings
        stated = tuple(stated) if isinstance(stated, list) else stated
        stated_kinds = _lowering.leaf_kinds((stated, None), tree.unflatten(range(len(leaves))))
        kinds = [kind or leaf[2] for kind, leaf in zip(stated_kinds, leaves, strict=True)]

        def lower(*, types_say_host: bool) -> tuple[str, Any, Any]:
            traced = tree.unflatten(
                _lowering.to_abstract(
                    shape, dtype, is_weak, found if types_say_host else "device", taken
                )
                for (shape, dtype, found, is_weak), taken in zip(leaves, kinds, strict=True)
            )
            args, kwargs = _joined(traced, static)
            return _lowering.lower(
                self._function,
                args,
                kwargs,
                kinds,
                self._out_shardings,
                self._device.platform,
                static_argnums=self._static_numbers,
                static_argnames=self._static_names,
                **self._donation,
            )

        # In JAX the class of its sharding decides whether a host array's type says so. Some
        # functions need the one and some the other, and Ferry's arrays have no sharding to tell.
        try:
            text, result, callbacks = lower(types_say_host=True)
        except ValueError as error:
            if "memory_space" not in str(error) or all(it[2] == "device" for it in leaves):
                raise
            text, result, callbacks = lower(types_say_host=False)
        resident = {
            i: it for i, it in enumerate(sources) if it is not None and kinds[i] == "device"
        }

        def finish() -> Compiled:
            executable = self._fit(text, self._name, resident)
            executable._callbacks = callbacks
            return Compiled(executable, self._name, tree, result)

        return Lowered(text, result, finish)

    def _fit(self, text: str, name: str, sources: dict[int, Source]) -> Executable:
        """Without a limit, a program may take the free memory and that of its arguments."""
        sizes = {i: bytes_on_device(it) for i, it in sources.items()}
        executable = Executable(text, name, self._options, sum(sizes.values()))
        foreign = [i for i, it in sources.items() if isinstance(it, View) and sizes[i]]
        is_evicted = any(executable.parameters[i].memory_kind != "device" for i in foreign)
        if not is_evicted or self._options.get("device_memory_limit"):
            return executable
        # That plan counts on memory which another library will not give up.
        ours = sum(sizes.values()) - sum(sizes[i] for i in foreign)
        return Executable(text, name, self._options, ours)


def jit(
    function: Callable[..., Any],
    /,
    *,
    in_shardings: Any = None,
    out_shardings: Any = None,
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    **options: Unpack[CompileOptions],
) -> JitFunction:
    """Like `jax.jit`, with trees of `Array` for results.

    Only the memory kind of a sharding matters, so "device" and "pinned_host" may stand for one.
    Without one, an argument is taken where it is, unless the device has no room for it; see
    `JitFunction.homes`.
    """
    static = _both_ways(function, _as_tuple(static_argnums), _as_tuple(static_argnames))
    shardings = (in_shardings, out_shardings)
    return JitFunction(
        function, shardings, static, _as_tuple(donate_argnums), options, _as_tuple(donate_argnames)
    )


def device_put(tree: Any, sharding: Any = "device", *, device: Device | str | None = None) -> Any:
    """Copies a tree's arrays to where calls can take them without a copy."""
    import jax

    from ferry import _lowering

    target = resolve(device)

    def put(value: Any, kind: MemoryKind | None) -> Any:
        source, (_, dtype, _, is_weak) = take_array(value, target, jax.config.jax_enable_x64)
        if _lowering.is_key(dtype):  # An `Array` could not say what kind of key it is.
            return jax.device_put(value, _lowering.to_sharding(kind or "device"))
        spec = ArraySpec(source.shape, source.dtype, kind or "device")
        array = array_class(spec)(to_buffer(source, spec, target, borrow=False), spec, target)
        array._is_weak = is_weak
        return array

    values, structure = jax.tree.flatten(tree)
    return structure.unflatten(map(put, values, _lowering.leaf_kinds(sharding, tree)))
