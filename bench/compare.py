"""Runs the workloads on Ferry and on XLA, on the same inputs, and compares values and times.

Size gpu needs an NVIDIA card and JAX's CUDA plugin. At size cpu Ferry uses its host platform, and
XLA, whose CPU back end has one memory space, runs the unannotated twins. Size tiny only shows that
all of this works.

Size gpu also times the models of models.py at their full size, each within its limits, and beside
each way of running it on XLA. The name `models` stands for all of them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from model_parts import PARTS
from models import MODELS
from probes import PROBES
from table import format_limits, format_models, format_table
from time_model import CONTENDERS, OVERLAP_FLAGS, disagreement
from workloads import DEVICE_ONLY, WORKLOADS

Figures = dict[str, Any]

HERE = Path(__file__).resolve().parent
# Of each result's norm: bf16 through twelve layers, and f32.
TOLERANCE = {"gpu": 5e-2, "cpu": 1e-4, "tiny": 1e-4}
ON_DEVICE = {workload.__name__ for workload in DEVICE_ONLY} | set(PARTS)
# A run of these is so short that its time needs many repeats.
SHORT = (ON_DEVICE - {"train", "train_remat", *PARTS}) | {"cache_update"}
# Where the transfers could hide behind the compute entirely.
LINK_BOUND = ("train_offload", "stream_weights")


def run(*command: object, **environment: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout


@dataclass
class Bench:
    size: str
    tools: Path
    scratch: Path
    with_xla: bool

    @property
    def package(self) -> str:
        return str(self.tools.parent / "python")

    def export(self, name: str) -> None:
        script = (sys.executable, HERE / "export.py", self.size)
        run(*script, self.scratch, name, "--inputs", PYTHONPATH=self.package)
        if name not in ON_DEVICE:
            run(*script, self.scratch / "plain", name, "--plain", PYTHONPATH=self.package)

    def ferry(self, module: Path, *flags: str) -> Figures:
        stats = self.scratch / "stats.json"
        platform = "cuda" if self.size == "gpu" else "host"
        repeat = 200 if module.stem in SHORT else 10
        run(
            *(self.tools / "ferry-run", module, f"--platform={platform}", f"--stats={stats}"),
            *(f"--inputs={self.scratch / module.stem}.npz", f"--repeat={repeat}"),
            *flags,
        )
        return dict(json.loads(stats.read_text()))

    def plan(self, module: Path, *flags: str) -> Figures:
        report = self.scratch / "report.json"
        target = "sm_90a" if self.size == "gpu" else "host"
        flags += (f"--target={target}", f"--report-json={report}")
        run(self.tools / "ferry-opt", module, *flags)
        return dict(json.loads(report.read_text()))

    def xla(self, name: str, *flags: str, xla_flags: str = "") -> Figures:
        command = (sys.executable, HERE / "time_xla.py", self.size, name)
        platform = "cuda" if self.size == "gpu" else "cpu"
        inputs = self.scratch / f"{name}.npz"
        settings = {"JAX_PLATFORMS": platform, "XLA_FLAGS": xla_flags, "PYTHONPATH": self.package}
        output = run(*command, inputs, *flags, **settings)
        return dict(json.loads(output.splitlines()[-1]))

    def with_slow_link(self, module: Path, free: Figures) -> Figures:
        """On a link where the transfers, one after the other, take as long as the compute."""
        rate = (free["h2d_bytes"] + free["d2h_bytes"]) / free["run_ms"] / 1e6
        return self.ferry(module, f"--simulate-link={rate}") | {"link_gbps": rate}

    def probe(self) -> Figures:
        """Bytes a millisecond that this machine moves in plain copies."""
        rates, stats = {}, self.scratch / "stats.json"
        for name, (text, size) in PROBES.items():
            module = self.scratch / f"{name}.hlo"
            module.write_text(text)
            flags = ("--platform=cuda", "--random-inputs", "--repeat=30", f"--stats={stats}")
            run(self.tools / "ferry-run", module, *flags)
            rates[name] = size / json.loads(stats.read_text())["run_ms"]
        return rates

    def under_limit(self, limit: str) -> Figures:
        """The unannotated training step, left to the planner."""
        module, flag = self.scratch / "train.hlo", f"--device-memory-limit={limit}"
        return {"ferry": self.ferry(module, flag), "plan": self.plan(module, flag)}

    def measure(self, name: str) -> Figures:
        module, results = self.scratch / f"{name}.hlo", self.scratch / "results.npz"
        row = {"ferry": self.ferry(module, f"--outputs={results}"), "plan": self.plan(module)}
        offloads = name not in ON_DEVICE
        if offloads:
            row["ferry_twin"] = self.ferry(self.scratch / "plain" / module.name)
        if self.size == "cpu" and name in LINK_BOUND:
            row["slow_link"] = self.with_slow_link(module, row["ferry"])
        if self.with_xla:
            plain = [] if self.size == "gpu" else ["--plain"]
            row["xla"] = self.xla(name, f"--compare={results}", *plain)
            if self.size == "gpu" and row["ferry"]["h2d_bytes"] and name != "adam_on_host":
                row["xla_overlap"] = self.xla(name, xla_flags=OVERLAP_FLAGS)
            if self.size == "gpu" and name == "stream_weights":
                row["xla_twin"] = self.xla(name, "--plain")
        return row

    def time_model(self, name: str, contender: str) -> Figures:
        """In a process of its own, since running out of memory is one of the outcomes."""
        size = "full" if self.size == "gpu" else "tiny"
        done = subprocess.run(
            [sys.executable, HERE / "time_model.py", size, name, contender],
            capture_output=True,
            text=True,
            env=os.environ | {"PYTHONPATH": self.package},
        )
        if done.returncode == 0:
            return dict(json.loads(done.stdout.splitlines()[-1]))
        print(f"{contender} failed on {name}:\n{done.stderr[-2000:]}", file=sys.stderr)
        return {"failure": done.stderr[-2000:] or f"ended with status {done.returncode}"}

    def measure_model(self, name: str) -> Figures:
        row = {it: self.time_model(name, it) for it in (CONTENDERS if self.with_xla else ["ferry"])}
        return row | disagreement(row)


def select(size: str, names: list[str]) -> tuple[list[str], list[str]]:
    """The workloads and the whole models to run.

    A name that is both, such as `unet`, means the model on a GPU and the workload elsewhere.
    """
    workloads = [*WORKLOADS, *(it for it in PARTS if size != "gpu" or it not in MODELS)]
    models = [] if size == "cpu" else list(MODELS)
    if not names:
        return workloads, models
    known = workloads + models + ["models"] * bool(models)
    if unknown := set(names) - set(known):
        raise ValueError(f"no workload {min(unknown)}; there are {', '.join(dict.fromkeys(known))}")
    chosen = [it for it in models if "models" in names or (it in names and it not in workloads)]
    return [it for it in names if it in workloads], chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--size", choices=list(TOLERANCE), default="cpu")
    parser.add_argument("--json", type=Path, help="write all figures here")
    parser.add_argument("--tools", type=Path, default=HERE.parent / "build/bin")
    parser.add_argument("--no-xla", action="store_true", help="measure Ferry alone")
    parser.add_argument("--limits", nargs="+", default=[], help="also run train within these")
    options = parser.parse_args()
    try:
        names, model_names = select(options.size, options.names)
    except ValueError as error:
        parser.error(str(error))
    if options.limits and "train" not in names:
        parser.error("--limits needs the workload train")

    rows: dict[str, Figures] = {}
    models: dict[str, Figures] = {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.size, options.tools, Path(scratch), not options.no_xla)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(bench.export, names))
        rates = bench.probe() if options.size == "gpu" else {}
        limits = {limit: bench.under_limit(limit) for limit in options.limits}
        figures = {
            "bytes_per_ms": rates,
            "workloads": rows,
            "train_by_limit": limits,
            "models": models,
        }
        jobs = [(it, rows, bench.measure) for it in names]
        jobs += [(it, models, bench.measure_model) for it in model_names]
        for name, table, measure in jobs:
            print(f"Measuring {name}", file=sys.stderr, flush=True)
            table[name] = measure(name)
            if options.json:  # After each, so that a run that is cut short leaves its figures.
                options.json.write_text(json.dumps(figures, indent=2) + "\n")
    tables = [
        rows and format_table(rows, rates),
        limits and format_limits(limits),
        models and format_models(models),
    ]
    print(*filter(None, tables), sep="\n\n")
    errors = {name: row["xla"]["error"] for name, row in rows.items() if "xla" in row}
    errors |= {f"model {name}": row["error"] for name, row in models.items() if "error" in row}
    wrong = [name for name, error in errors.items() if not error <= TOLERANCE[options.size]]
    if wrong:
        print(f"Results differ from XLA's: {', '.join(wrong)}", file=sys.stderr)
    return 1 if wrong or any("failure" in row["ferry"] for row in models.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
