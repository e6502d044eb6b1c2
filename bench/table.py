"""Formats the figures of compare.py as a Markdown table."""

from collections.abc import Callable
from typing import Any

Row = dict[str, Any]

# An H100's link, in bytes a millisecond: each direction alone, and each while both are busy.
TO_DEVICE, TO_HOST, DUPLEX = 49.6e6, 53.5e6, 32e6


def best_xla(row: Row) -> Row:
    return dict(min(row["xla"], row.get("xla_overlap", row["xla"]), key=lambda x: x["run_ms"]))


def floor_ms(row: Row) -> float:
    """The larger of the twin's time and the least time that the link needs."""
    ferry = row["ferry"]
    link = 0.0
    if ferry["platform"] == "cuda":
        up, down = ferry["h2d_bytes"], ferry["d2h_bytes"]
        link = max(up / TO_DEVICE, down / TO_HOST, (up + down) / (2 * DUPLEX))
    return float(max(row["ferry_twin"]["run_ms"], link))


COLUMNS: dict[str, Callable[[Row], str]] = {
    "Ferry ms": lambda row: f"{row['ferry']['run_ms']:.4g}",
    "XLA ms": lambda row: f"{best_xla(row)['run_ms']:.4g}",
    "Ratio": lambda row: f"{row['ferry']['run_ms'] / best_xla(row)['run_ms']:.2f}",
    "Twin ms": lambda row: f"{row['ferry_twin']['run_ms']:.4g}",
    "XLA twin ms": lambda row: f"{row['xla_twin']['run_ms']:.4g}",
    "Floor ms": lambda row: f"{floor_ms(row):.4g}",
    "Slow link": lambda row: f"{row['slow_link']['run_ms'] / row['ferry']['run_ms']:.2f}",
    "Predicted ms": lambda row: f"{row['plan']['predicted_ms']:.4g}",
    "Ferry MiB": lambda row: f"{row['ferry']['device_peak_bytes'] / 2**20:.0f}",
    "XLA MiB": lambda row: f"{best_xla(row)['device_peak_bytes'] / 2**20:.0f}",
    "Ferry compile s": lambda row: f"{row['ferry']['compile_ms'] / 1e3:.2f}",
    "XLA compile s": lambda row: f"{best_xla(row)['compile_ms'] / 1e3:.2f}",
    "Error": lambda row: f"{row['xla']['error']:.1e}",
}


def cell(column: Callable[[Row], str], row: Row) -> str:
    try:
        return column(row)
    except KeyError:  # Not measured for this workload.
        return ""


def format_table(rows: dict[str, Row]) -> str:
    columns = [["Workload", *rows]]
    for title, column in COLUMNS.items():
        cells = [cell(column, row) for row in rows.values()]
        if any(cells):
            columns.append([title, *cells])
    padded = [[text.rjust(max(map(len, column))) for text in column] for column in columns]
    lines = [list(line) for line in zip(*padded, strict=True)]
    lines.insert(1, ["-" * (len(title) - 1) + ":" for title in lines[0]])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
