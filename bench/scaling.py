"""Measures how the pipeline's time and memory grow, on an unrolled transformer of two depths."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
WEIGHTS = [(8192, 2048), (2048, 2048), (2048, 6144), (2048, 8192)]
TOKENS = "bf16[8,1024,2048]"


def unrolled(layers: int) -> str:
    """The layer of stream_weights, called again and again on weights of its own in host memory."""
    text = (HERE / "hlo/stream_weights.hlo").read_text()
    body = re.search(r"body=([\w.]+)", text)
    state = re.search(r"= (\(s32.*\)) while\(", text)
    assert body and state
    callees = text[text.index("\n") : text.index("ENTRY")]
    stacks = [f"bf16[12,{rows},{columns}]" for rows, columns in WEIGHTS]
    parameters = [TOKENS] + [f"{stack}{{2,1,0:S(5)}}" for stack in stacks] * layers
    lines = [f"x0 = {TOKENS} parameter(0)", "zero = s32[] constant(0)"]
    for i in range(layers):
        weights = [f"w{i}_{j}" for j in range(len(stacks))]
        lines += [f"w{i}_{j} = {s} parameter({1 + 4 * i + j})" for j, s in enumerate(stacks)]
        lines += [
            f"in{i} = {state[1]} tuple(zero, x{i}, {', '.join(weights)})",
            f"out{i} = {state[1]} call(in{i}), to_apply={body[1]}",
            f"x{i + 1} = {TOKENS} get-tuple-element(out{i}), index=1",
        ]
    layout = f"entry_computation_layout={{({', '.join(parameters)})->{TOKENS}}}"
    return f"HloModule unrolled, {layout}{callees}ENTRY main {{\n" + "\n".join(lines) + "\n}\n"


def measure(*command: str | Path) -> tuple[float, int]:
    """CPU seconds, and the peak resident KiB."""
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=HERE.parent / "build/bin/ferry-opt")
    tool = parser.parse_args().tool
    figures = []
    with tempfile.TemporaryDirectory() as scratch:
        calls, flat, out = (Path(scratch, name) for name in ("calls.hlo", "flat.hlo", "out.hlo"))
        for layers in (76, 760):
            calls.write_text(unrolled(layers))
            inline = "--passes=inline-calls,simplify-tuples,dce"
            subprocess.run([tool, calls, inline, "-o", flat], check=True)
            count = flat.read_text().count(" = ")
            command = (tool, flat, "--target=sm_90a", "--emit=optimized", "-o", out)
            seconds, kib = sorted(measure(*command) for _ in range(5))[2]
            print(f"{count:7} instructions: {seconds:6.2f} s, {kib / 1024:5.0f} MiB")
            figures.append((count, seconds, kib))
    size, time, memory = (large / small for small, large in zip(*figures, strict=True))
    print(f"{size:.1f} times the instructions: {time:.1f} times the time, {memory:.1f} the memory")


if __name__ == "__main__":
    main()
