"""Detects a fork after JAX has started: its threads are lost, so the child would deadlock."""

import os
import sys

_inherited_jax = False


def _record_fork() -> None:
    global _inherited_jax
    _inherited_jax = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_record_fork)


def check_jax_can_run() -> None:
    if _inherited_jax:
        raise RuntimeError(
            "JAX cannot run in a process forked from one that had already used it: "
            'start workers with the "spawn" method, or fork before the first image'
        )
