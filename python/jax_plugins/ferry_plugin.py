"""JAX finds this module and calls it in every process, so it loads nothing unless it is asked for."""

import jax


def initialize() -> None:
    platforms = (jax.config.jax_platforms or "").split(",")
    if "ferry" in platforms or jax.config.values.get("jax_platform_name") == "ferry":
        from ferry import _plugin

        _plugin.register()
