"""JAX calls this module in every process, so it loads nothing unless Ferry is asked for."""

import jax


def initialize() -> None:
    platforms = (jax.config.jax_platforms or "").split(",")
    if "ferry" in platforms or jax.config.values.get("jax_platform_name") == "ferry":
        from ferry import _plugin

        _plugin.register()
