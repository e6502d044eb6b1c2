#!/usr/bin/env python3
"""Runs ferry-run with these arguments, under the smallest device memory limit that it names."""

import re
import subprocess
import sys


def main() -> int:
    command = ["ferry-run", *sys.argv[1:]]
    refusal = subprocess.run(
        [*command, "--device-memory-limit=1B"], capture_output=True, text=True, check=False
    )
    found = re.search(r"can meet is (\d+) bytes", refusal.stderr)
    if not found:
        sys.exit(f"a limit of one byte was not refused with the smallest limit\n{refusal.stderr}")
    return subprocess.run([*command, f"--device-memory-limit={found[1]}B"], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
