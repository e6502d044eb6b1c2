"""Plans modules under a range of device memory limits, and checks that more memory never hurts.

The smallest limit that Ferry names must fit and one byte less must not. Every larger limit must
fit, with a predicted time at most 3% above that of any smaller one. Flags that this script does not
know go to ferry-opt, and need "=" before their value.
"""

from __future__ import annotations

import argparse
import lzma
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import tools
from families import FAMILIES
from tools import Failure, Figures

SLOWEST_RATIO = 1.03
ABOVE_PEAK = 1.1


@dataclass
class Sweep:
    faults: list[str] = field(default_factory=list)
    times: dict[int, float] = field(default_factory=dict)  # Predicted, by rising limit.

    def worst(self) -> tuple[float, int, int]:
        """The largest ratio of a limit's time to a smaller one's, and those two limits."""
        ratios = [
            (time / earlier if earlier else math.inf, larger, smaller)
            for larger, time in self.times.items()
            for smaller, earlier in self.times.items()
            if smaller < larger and earlier < time
        ]
        return max(ratios, default=(1, 0, 0))


def limits_between(least: int, peak: int, count: int) -> list[int]:
    """In equal ratios, since plans change fastest at the low end. The last is above the peak."""
    low, most = max(least, 1), max(least, peak, 1)
    inner = {round(low * (most / low) ** (i / (count - 2))) for i in range(1, count - 1)}
    return sorted({least, *inner, math.ceil(most * ABOVE_PEAK)})


def sweep(arguments: Sequence[str], module: str, count: int) -> Sweep:
    def plan(limit: int) -> Figures | Failure:
        return tools.plan([*arguments, f"--device-memory-limit={limit}B"], module)

    free, refusal = tools.plan(arguments, module), plan(0)
    if isinstance(free, Failure):
        return Sweep([f"without a limit: {free.message}"])
    least = 0
    if isinstance(refusal, Failure):
        if (named := refusal.smallest_limit()) is None:
            return Sweep([f"no smallest limit is named: {refusal.message}"])
        least = named

    result = Sweep()
    if least:
        below = plan(least - 1)
        if not isinstance(below, Failure):
            result.faults.append(f"one byte less than the smallest limit of {least} fits")
        elif below.smallest_limit() != least:
            result.faults.append(f"one byte less than {least} gives: {below.message}")
    for limit in limits_between(least, free["device_peak_bytes"], count):
        outcome = plan(limit)
        if isinstance(outcome, Failure):
            which = "the smallest" if limit == least else "the larger"
            result.faults.append(f"{which} limit of {limit} does not fit: {outcome.message}")
            continue
        if (peak := outcome["device_peak_bytes"]) > limit:
            result.faults.append(f"the peak of {peak} exceeds the limit of {limit}")
        result.times[limit] = outcome["predicted_ms"]
    ratio, larger, smaller = result.worst()
    if ratio > SLOWEST_RATIO:
        result.faults.append(f"the limit of {larger} is {ratio:.3f} times as slow as {smaller}")
    return result


def modules(options: argparse.Namespace) -> Iterator[tuple[str, str, list[str]]]:
    """The name, text and options of each."""
    for path in options.files:
        data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        yield str(path), data.decode(), []
    if not options.files:
        family = FAMILIES[options.family]
        for seed in range(options.first, options.first + options.count):
            flags = family.flags(Random(seed))
            yield " ".join([f"seed {seed}", *flags]), str(family.generate(seed)), flags


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("files", nargs="*", type=Path, help="HLO text, in place of seeds")
    parser.add_argument("--ferry-opt", default="ferry-opt", help="the tool to test")
    parser.add_argument("--family", choices=FAMILIES, default="planned")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--count", type=int, default=20, help="how many seeds")
    parser.add_argument("--limits", type=int, default=8, help="how many for each module")
    parser.add_argument("--verbose", action="store_true", help="print each predicted time")
    options, flags = parser.parse_known_args()
    if options.limits < 3 or options.count < 1:
        parser.error("--limits must be at least 3, and --count at least 1")

    sweeps = []
    for name, module, own_flags in modules(options):
        result = sweep([options.ferry_opt, *own_flags, *flags], module, options.limits)
        times = [f"{limit} bytes, {ms:g} ms" for limit, ms in result.times.items()]
        for line in times * options.verbose + result.faults:
            print(f"{name}: {line}", flush=True)
        sweeps.append(result)
    passed = sum(not it.faults for it in sweeps)
    worst = max(it.worst()[0] for it in sweeps)
    print(f"{passed} of {len(sweeps)} sweeps pass, and the worst ratio is {worst:.3f}")
    return 0 if passed == len(sweeps) else 1


if __name__ == "__main__":
    sys.exit(main())
