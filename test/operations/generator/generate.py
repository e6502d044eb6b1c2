"""Rewrites test/operations/cases, and checks that they cover each opcode and element type.

Needs JAX:  pip install jax && python test/operations/generator/generate.py
"""

import re
import shutil
import sys
import warnings
from pathlib import Path

import control
import elementwise
import jax
import linear_algebra
import movement
import numpy as np
import quantized
import reductions

OPERATIONS = Path(__file__).resolve().parents[1]
IR = OPERATIONS.parents[1] / "ir"
SWEPT_ELSEWHERE = {"attention", "attention-gradient", "ragged-dot"}  # In test/runtime/library.


def uncovered(cases: Path) -> list[str]:
    text = "".join(module.read_text() for module in cases.glob("*/module.hlo"))
    return [
        spelling
        for table, follower in [("opcodes.def", "("), ("element_types.def", "[")]
        for spelling in re.findall(r'"([\w-]+)"', (IR / table).read_text())
        if f" {spelling}{follower}" not in text and spelling not in SWEPT_ELSEWHERE
    ]


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    # Overflow, NaN and lossy conversions are among the things tested.
    np.seterr(all="ignore")
    warnings.simplefilter("ignore", RuntimeWarning)

    cases = OPERATIONS / "cases"
    shutil.rmtree(cases, ignore_errors=True)
    cases.mkdir()
    for group in (elementwise, movement, reductions, linear_algebra, control, quantized):
        for family in group.FAMILIES:
            for case in family():
                case.write(cases)
    if missing := uncovered(cases):
        sys.exit(f"no case covers {', '.join(missing)}")


if __name__ == "__main__":
    main()
