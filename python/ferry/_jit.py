"""`ferry.jit`: JAX traces, and Ferry compiles and runs. JAX is imported on first use."""

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from ferry import _native
from ferry._arguments import View, as_source, bytes_on_device, to_buffer
from ferry._array import Array, ArraySpec, MemoryKind, array_class
from ferry._device import Device, resolve
from ferry._executable import CompileOptions, Executable, Statistics, check_options

_PYTHON_NUMBERS = (bool, int, float, complex)

# Shape, type, memory kind, and whether the type is weak. A plain tuple is the fastest to make.
_Leaf = tuple[tuple[int, ...], Any, MemoryKind, bool]
_Source = Array | View


@functools.cache
def _narrowed(dtype: Any, x64: bool) -> Any:
    """What JAX makes of a type. Its answer depends on `x64`."""
    import jax

    return jax.dtypes.canonicalize_dtype(dtype)


def _take(value: Any, device: Device, x64: bool) -> tuple[_Source, _Leaf]:
    """An argument's memory, with the type that JAX would give it."""
    is_weak = False
    if isinstance(value, Array):
        spec, is_weak = value.spec, value._is_weak
        if value.device is device and _narrowed(spec.dtype, x64) == spec.dtype:
            return value, (spec.shape, spec.dtype, value._stated_kind, is_weak)
    elif type(value) in _PYTHON_NUMBERS:
        is_weak = type(value) is not bool
        value = np.asarray(value, _narrowed(np.dtype(type(value)), x64))
    elif type(value) is not np.ndarray and isinstance(value, sys.modules["jax"].Array):
        return _take_jax_array(value, device)
    elif type(value) is not np.ndarray and isinstance(value, sys.modules["jax"].Ref):
        raise TypeError("ferry.jit cannot use a jax.Ref that was made outside the function")
    elif type(value) is not np.ndarray and isinstance(value, sys.modules["jax"].ShapeDtypeStruct):
        raise TypeError(
            f"found {value}, expected an array: only compile, homes and place take shapes"
        )
    source = as_source(value, device)
    dtype = _narrowed(source.dtype, x64)
    if dtype != source.dtype:
        source = View(np.asarray(value).astype(dtype), device)
    return source, (source.shape, dtype, "device", is_weak)


def _take_jax_array(array: Any, device: Device) -> tuple[View, _Leaf]:
    import jax

    from ferry import _lowering

    if isinstance(array, jax.core.Tracer):
        raise TypeError("ferry.jit cannot be called inside a JAX transformation")
    is_key = _lowering.is_key(array.dtype)
    kind = _lowering.memory_kind(array.sharding)
    data = jax.random.key_data(array) if is_key else array
    is_reachable = kind == "device" and device.is_gpu and data.device.platform == "gpu"
    view = View(data if is_reachable else np.asarray(data), device, array)
    return view, (array.shape, array.dtype, kind, not is_key and array.weak_type)


def _take_array_or_shape(value: Any, device: Device, x64: bool) -> tuple[_Source | None, _Leaf]:
    import jax

    from ferry import _lowering

    if not isinstance(value, jax.ShapeDtypeStruct):
        return _take(value, device, x64)
    dtype = value.dtype if _lowering.is_key(value.dtype) else _narrowed(value.dtype, x64)
    kind = "device" if value.sharding is None else _lowering.memory_kind(value.sharding)
    return None, (value.shape, dtype, kind, value.weak_type)


def _as_tuple(items: Any) -> tuple[Any, ...]:
    return (items,) if isinstance(items, int | str) else tuple(items)


def _static_parameters(
    function: Callable[..., Any], numbers: tuple[int, ...], names: tuple[str, ...]
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """As in JAX, whichever of the two is left out follows from the other."""
    if bool(numbers) == bool(names):
        return numbers, names
    parameters = inspect.signature(function).parameters.values()
    static = {
        number: it.name
        for number, it in enumerate(parameters)
        if it.kind == it.POSITIONAL_OR_KEYWORD and (number in numbers or it.name in names)
    }
    return numbers or tuple(static), names or tuple(static.values())


class _Compiled(NamedTuple):
    executable: Executable
    result_tree: Any
    converters: dict[int, Callable[[Array], Any]]  # For the results that are not a plain `Array`.


class Homes(NamedTuple):
    """Trees like those of a call, with each array's memory kind, and None for what is static."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


class _Call(NamedTuple):
    compiled: _Compiled
    sources: list[Any]  # None for a shape.
    leaves: list[_Leaf]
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
    ) -> None:
        import jax

        check_options(options)
        functools.update_wrapper(self, function, updated=())
        self._jax = jax
        self._function = function
        self._in_shardings, self._out_shardings = shardings
        self._static_numbers, self._static_names = static
        self._donate_argnums = donate_argnums
        self._options = options
        self._device = resolve(options.get("device"))
        self._cache: dict[tuple[Any, ...], _Compiled] = {}
        self._compiling = threading.RLock()
        self._latest: Executable | None = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = self._prepare(args, kwargs, _take)
        executable, result_tree, converters = call.compiled
        results: list[Any] = executable._run(call.sources)
        for i, convert in converters.items():
            results[i] = convert(results[i])
        return result_tree.unflatten(results)

    def compile(self, *args: Any, **kwargs: Any) -> Executable:
        """Compiles for these arguments without running. The result takes and gives leaves.

        A `jax.ShapeDtypeStruct` may stand for any array.
        """
        return self._prepare(args, kwargs, _take_array_or_shape).compiled.executable

    def homes(self, /, *args: Any, **kwargs: Any) -> Homes:
        """Where the arguments and the result of such a call live. Takes what `compile` does."""
        call = self._prepare(args, kwargs, _take_array_or_shape)
        executable, result_tree, _ = call.compiled
        traced = call.tree.unflatten(it.memory_kind for it in executable.parameters)
        result = result_tree.unflatten(it.memory_kind for it in executable.results)
        return Homes(*_joined(traced, dict.fromkeys(call.static)), result)

    def place(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Gives `args` with each array in its home, so that such a call has nothing to move.

        Shapes, numbers, random keys and static arguments come back as they are.
        """
        from ferry import _lowering

        call = self._prepare(args, kwargs, _take_array_or_shape)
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
        take: Callable[[Any, Device, bool], tuple[_Source | None, _Leaf]],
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
                compiled = self._cache.get(key) or self._compile(tree, leaves, static, sources)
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

    def _compile(
        self,
        tree: Any,
        leaves: list[_Leaf],
        static: dict[int | str, Any],
        sources: list[_Source | None],
    ) -> _Compiled:
        from ferry import _lowering

        jax = self._jax
        stated = self._in_shardings
        stated = tuple(stated) if isinstance(stated, list) else stated
        stated_kinds = _lowering.leaf_kinds((stated, None), tree.unflatten(range(len(leaves))))
        kinds = [kind or leaf[2] for kind, leaf in zip(stated_kinds, leaves, strict=True)]
        traced = tree.unflatten(
            _lowering.to_abstract(shape, dtype, is_weak, found, taken)
            for (shape, dtype, found, is_weak), taken in zip(leaves, kinds, strict=True)
        )
        args, kwargs = _joined(traced, static)
        text, result, callbacks = _lowering.lower(
            self._function,
            args,
            kwargs,
            kinds,
            self._out_shardings,
            static_argnums=self._static_numbers,
            static_argnames=self._static_names,
            donate_argnums=self._donate_argnums,
        )
        results, result_tree = jax.tree.flatten(result)
        converters = {i: it for i, it in enumerate(map(_lowering.result_converter, results)) if it}
        name = f"jit({getattr(self._function, '__name__', 'function')})"
        resident = {
            i: it for i, it in enumerate(sources) if it is not None and kinds[i] == "device"
        }
        executable = self._fit(text, name, resident)
        executable._callbacks = callbacks
        return _Compiled(executable, result_tree, converters)

    def _fit(self, text: str, name: str, sources: dict[int, _Source]) -> Executable:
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
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    **options: Unpack[CompileOptions],
) -> JitFunction:
    """Like `jax.jit`, with trees of `Array` for results.

    Only the memory kind of a sharding matters, so "device" and "pinned_host" may stand for one.
    Without one, an argument is taken where it is, unless the device has no room for it; see
    `JitFunction.homes`.
    """
    static = _static_parameters(function, _as_tuple(static_argnums), _as_tuple(static_argnames))
    shardings = (in_shardings, out_shardings)
    return JitFunction(function, shardings, static, _as_tuple(donate_argnums), options)


def device_put(tree: Any, sharding: Any = "device", *, device: Device | str | None = None) -> Any:
    """Copies a tree's arrays to where calls can take them without a copy."""
    import jax

    from ferry import _lowering

    target = resolve(device)

    def put(value: Any, kind: MemoryKind | None) -> Any:
        source, (_, dtype, _, is_weak) = _take(value, target, jax.config.jax_enable_x64)
        if _lowering.is_key(dtype):  # An `Array` could not say what kind of key it is.
            return jax.device_put(value, _lowering.to_sharding(kind or "device"))
        spec = ArraySpec(source.shape, source.dtype, kind or "device")
        array = array_class(spec)(to_buffer(source, spec, target, borrow=False), spec, target)
        array._is_weak = is_weak
        return array

    values, structure = jax.tree.flatten(tree)
    return structure.unflatten(map(put, values, _lowering.leaf_kinds(sharding, tree)))
