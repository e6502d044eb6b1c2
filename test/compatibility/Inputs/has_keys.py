"""Fails unless today's JSON has every key of a stored one, with a value of the same type.

Usage: has_keys.py STORED TODAY [KEY...]. The values of each KEY, or with `*` of all, are equal too.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def facts(value: Any, path: str = "", key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from facts(member, f"{path}.{name}", name)
    elif isinstance(value, list):
        for member in value:
            yield from facts(member, f"{path}[]", key)
    elif {key, "*"} & set(sys.argv[3:]):
        yield path, value
    else:
        yield path, "a number" if type(value) in (int, float) else type(value).__name__


stored, today = (set(facts(json.loads(Path(it).read_text()))) for it in sys.argv[1:3])
if not stored or stored - today:
    sys.exit(f"{sys.argv[2]} lacks {stored - today}")
