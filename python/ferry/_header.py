"""The memory spaces that the header of a module's text gives to its parameters and results."""

import re

from ferry._array import MemoryKind

LAYOUT = re.compile(r"entry_computation_layout=\{(.*?)\}(?=,\s+[a-z_]+=|\s*\n)")
ARRAY = re.compile(r"(\w+\[[\d,]*\])(?:\{([\d,]*)[^}]*\})?")
_HOST_ANNOTATION = re.compile(r'S\(5\)|MoveToHost|HostExecute|pinned_host"|="host"')


def mentions_host(text: str) -> bool:
    return _HOST_ANNOTATION.search(text) is not None


def stated_kinds(text: str, count: int) -> list[MemoryKind] | None:
    """Of the parameters' leaves and then the result's. None if the header does not tell."""
    layout = LAYOUT.search(text)
    if layout is None:
        return None if "S(5)" in text else ["device"] * count
    arrays = [it[0] for it in ARRAY.finditer(layout[1])]
    if len(arrays) != count:
        return None
    return ["pinned_host" if "S(5)" in it else "device" for it in arrays]
