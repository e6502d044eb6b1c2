"""`ferry.partitioned_hlo`, apart from `_partitioning` so that JAX is imported on first use."""

from typing import Any


def partitioned_hlo(lowered: Any) -> str:
    """One device's share of `jax.jit(...).lower(...)`, as HLO text that `ferry-opt` can plan."""
    from ferry import _partitioning

    return _partitioning.from_lowered(lowered)
