"""Checks every #include of Ferry's sources against the table of folders in docs/architecture.md."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TABLE = "docs/architecture.md"
HEADING = "| Folder | Holds | May include |"
SUFFIXES = {".c", ".cc", ".cu", ".def", ".h", ".hip", ".inc"}
NOT_LAYERED = re.compile(r"\.|build|(bench|cmake|dist|docs|examples|test)$")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
LLVM_USER = "codegen/"


class Layers:
    """A row names folders, or files without their suffix, and goes by the first of those."""

    def __init__(self, page: str) -> None:
        if HEADING not in page:
            sys.exit(f"{TABLE}: error: there is no table headed '{HEADING}'")
        self.row_of_part: dict[str, str] = {}
        self.reach: dict[str, set[str]] = {}
        for line in page.split(HEADING)[1].split("\n\n")[0].strip().splitlines()[1:]:
            parts, _, allowed = (re.findall("`(.+?)`", cell) for cell in line.split("|")[1:4])
            row = parts[0]
            reach = {row}
            for name in allowed:
                # With only earlier rows to name, the table cannot have a cycle.
                if name not in self.reach:
                    sys.exit(f"{TABLE}: error: {row} names {name}, which is not a row above it")
                reach |= self.reach[name]
            self.reach[row] = reach
            self.row_of_part |= dict.fromkeys(parts, row)

    def row_of(self, path: str) -> str | None:
        """A subfolder that has no row of its own is part of its parent."""
        file = Path(path)
        names = [str(file.with_suffix("")), *(f"{folder}/" for folder in file.parents)]
        return next((self.row_of_part[it] for it in names if it in self.row_of_part), None)


def sources(root: Path) -> Iterator[str]:
    for folder in sorted(root.iterdir()):
        if folder.is_dir() and not NOT_LAYERED.match(folder.name):
            for file in sorted(folder.rglob("*")):
                if file.suffix in SUFFIXES:
                    yield str(file.relative_to(root))


def fault_of(root: Path, layers: Layers, source: str, row: str, included: str) -> str | None:
    if included.startswith(("llvm/", "llvm-c/", "mlir/", "mlir-c/")):
        return None if source.startswith(LLVM_USER) else f"only {LLVM_USER} may include {included}"
    is_from_root = included.startswith("ferry/")
    path = included.removeprefix("ferry/") if is_from_root else Path(source).parent / included
    header = os.path.normpath(path)
    if not (root / header).is_file():
        return f"there is no {header}; forwarders are for embedders" if is_from_root else None
    if layers.row_of(header) not in layers.reach[row]:
        return f"{row} may not include {header}, of {layers.row_of(header)}; see {TABLE}"
    return None


def faults(root: Path) -> Iterator[str]:
    layers = Layers((root / TABLE).read_text())
    for part in layers.row_of_part:
        if not (root / part).is_dir() and not any(root.glob(f"{part}.*")):
            yield f"{TABLE}: error: there is no {part}"
    for source in sources(root):
        row = layers.row_of(source)
        if row is None:
            yield f"{source}: error: its folder has no row in {TABLE}"
            continue
        for number, line in enumerate((root / source).read_text().splitlines(), start=1):
            include = INCLUDE.match(line)
            if include and (fault := fault_of(root, layers, source, row, include[1])):
                yield f"{source}:{number}: error: {fault}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parents[1])
    if found := list(faults(parser.parse_args().root)):
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
