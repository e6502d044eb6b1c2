"""Runs a command as if on a computer with two cores and 1 GiB of memory.

usage: small_machine.py COMMAND [ARGUMENT...]
"""

import os
import resource
import sys

MEMORY_BYTES = 2**30
STACK_BYTES = 8 * 2**20


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    # Stacks count as data, and libraries start threads for each core that they may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    os.execvp(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
