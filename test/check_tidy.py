"""Runs clang-tidy on every source file of a build, several files to a process.

Most of a process's time goes into walking the precompiled header, so files that are compiled alike
are joined into one. A batch that fails, if only because two files use one name, is split in half
until the files stand alone. Only a file's own failure counts.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIG = Path(__file__).resolve().parents[1] / ".clang-tidy"
BATCH_SIZE = 8


def sources_by_flags(build: Path) -> dict[tuple[str, ...], list[Path]]:
    groups = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.suffix in (".c", ".cc") and not source.is_relative_to(build):
            words = shlex.split(entry["command"])
            groups[tuple(words[1 : words.index("-o")])].append(source)
    return groups


def joined(sources: list[Path]) -> str:
    """Without the includes that would be duplicates only because the files are joined."""
    text = ""
    for source in sources:
        own = source.read_text()
        for include in set(re.findall(r'^#include (?:<.*>|".*\.h")$', text, re.MULTILINE)):
            own = own.replace(f"{include}\n", "", 1)
        text += own
    return text


def findings(flags: tuple[str, ...], sources: list[Path]) -> list[str]:
    with tempfile.NamedTemporaryFile("w", suffix=sources[0].suffix) as batch:
        batch.write(joined(sources))
        batch.flush()
        path = batch.name if len(sources) > 1 else str(sources[0])
        command = ["clang-tidy-22", "--quiet", f"--config-file={CONFIG}", path, "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return []
    if len(sources) == 1:
        return [f"{result.stdout}{result.stderr}"]
    half = len(sources) // 2
    return findings(flags, sources[:half]) + findings(flags, sources[half:])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("Usage: check_tidy.py BUILD_FOLDER")
    batches = []
    for flags, sources in sources_by_flags(Path(sys.argv[1]).resolve()).items():
        count = -(-len(sources) // BATCH_SIZE)
        # Neighbours are the likeliest to share a name, so they go to different batches.
        batches += [(flags, sources[first::count]) for first in range(count)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = [it for part in pool.map(findings, *zip(*batches, strict=True)) for it in part]
    if found:
        sys.exit("".join(dict.fromkeys(found)))
    print(f"clang-tidy passed {sum(len(it) for _, it in batches)} files.")


if __name__ == "__main__":
    main()
