"""A run's directory: Orbax checkpoints with their config, and the exported weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import orbax.checkpoint as ocp

from cycle_ir.errors import InputError, format_error
from cycle_ir.models import irnet_weights
from cycle_ir.models.weights_format import upgrade_decoder
from cycle_ir.runtime.schema import Contents, VersionedSchema
from cycle_ir.training.config import Config
from cycle_ir.training.data.dataset import Inventory
from cycle_ir.training.recipes.base import Recipe
from cycle_ir.training.step import State


def _to_format_2(about: Contents) -> Contents:
    """The paper's loss could only compare activations, and nothing was kept about the photos."""
    config = dict(about["config"])
    config["compare"] = "activations" if config["recipe"] == "paper" else "means"
    if config.pop("aligned", 0):
        config["recipe"] = "aligned"  # which is gone, so only the run's weights can be used
    return about | {"config": config, "photos": None}


def _to_format_3(about: Contents) -> Contents:
    """A run had at most one file of boxes, and its detector had no subject or head outputs."""
    boxes = about["config"].get("boxes")
    config = about["config"] | {"boxes": [boxes] if boxes else []}
    return about | {"config": config, "upgrade_detector": config["recipe"] == "small"}


def _upgrade_detector_state(stored: Contents, template: State) -> State:
    moments = {name: upgrade_decoder(stored["adam"][name], is_moment=True) for name in ("mu", "nu")}
    adam = template.adam._replace(count=stored["adam"]["count"], **moments)
    return jax.device_get(State(upgrade_decoder(stored["head"]), adam))


def has_checkpoint(path: Path) -> bool:
    """Return whether the directory `path` holds a run."""
    return any(path.glob("checkpoints/*/about"))


FORMAT = VersionedSchema("checkpoint", (_to_format_2, _to_format_3))
_LOCK = ".lock"


class RunDirectory:
    def __init__(self, path: Path, recipe: Recipe, photos: Inventory, manager: Any) -> None:
        self._path, self._recipe, self._photos, self._manager = path, recipe, photos, manager
        self.config = recipe.config

    def _restore_items(self, step: int, **items: Any) -> Any:
        try:
            return self._manager.restore(step, args=ocp.args.Composite(**items))
        except Exception as error:  # Orbax passes on whatever its storage layers raise
            raise InputError(
                f"{self._path}: checkpoint {step} is damaged ({format_error(error)[:200]}); "
                f"delete checkpoints/{step} to resume from the one before"
            ) from error

    def _merge_stored_config(self, about: Contents) -> None:
        """Reject a checkpoint of another run, and take from it the options that were not set."""
        # An option that is newer than the run had its default then.
        original = {field.name: field.default for field in fields(Config)} | about["config"]
        if self.config.compare is None and original["compare"] == "activations":
            self.config = replace(self.config, compare="activations")
        changes = [
            f"{name} is {original[name]}, not {value}"
            for name, value in self.config.get_identity().items()
            if original[name] != value
        ]
        if about["photos"] and (stored := Inventory(**about["photos"])) != self._photos:
            changes.append(
                f"photos were added, removed or renamed: it had {stored.length}, "
                f"and there are {self._photos.length}"
            )
        if changes:
            raise InputError(
                f"{self._path} holds a different run ({changes[0]}); "
                "choose another directory, with --init to start from this one's weights"
            )

    def restore_state(self, initial: State) -> tuple[int, State]:
        """Return the latest step and state, or (0, `initial`) after claiming an empty directory."""
        if (step := self._manager.latest_step()) is None:
            self.save_state(0, initial)
            return 0, initial
        about = self._restore_items(step, about=ocp.args.JsonRestore()).about
        about = FORMAT.upgrade(about, about.get("version"), self._path)
        self._merge_stored_config(about)
        template = jax.device_get(initial)
        if about.get("upgrade_detector"):
            stored = self._restore_items(step, state=ocp.args.StandardRestore()).state
            state = _upgrade_detector_state(stored, template)
        else:
            state = self._restore_items(step, state=ocp.args.StandardRestore(template)).state
        if jax.tree.map(np.shape, state) != jax.tree.map(np.shape, template):
            raise InputError(f"{self._path}: checkpoint {step} does not fit the network")
        return step, state

    def save_state(self, step: int, state: State) -> None:
        state = jax.device_get(state)
        if step != self._manager.latest_step():
            about = {
                "version": FORMAT.version,
                "config": self.config.get_identity(),
                "photos": self._photos._asdict(),
            }
            items = {"state": ocp.args.StandardSave(state), "about": ocp.args.JsonSave(about)}
            self._manager.save(step, args=ocp.args.Composite(**items))
        self._recipe.export_weights(self._path / irnet_weights.FILE_NAME, state.head)


@contextmanager
def open_run(path: Path, recipe: Recipe, photos: Inventory) -> Iterator[RunDirectory]:
    """Lock and open the run at `path`. Only the first host does, so they need no shared disk."""
    path = path.resolve()
    names = {entry.name for entry in path.glob("[!.]*")}
    # A run killed during its very first save leaves nothing but the checkpoints directory.
    if names - {"checkpoints"} and not has_checkpoint(path):
        raise InputError(f"{path} is not empty and holds no run; choose another directory")
    (path / "checkpoints").mkdir(parents=True, exist_ok=True)
    options = ocp.CheckpointManagerOptions(
        preservation_policy=ocp.checkpoint_managers.LatestN(2),
        create=False,
        cleanup_tmp_directories=True,
        enable_async_checkpointing=False,
        multiprocessing_options=ocp.options.MultiprocessingOptions(active_processes={0}),
    )
    try:
        with (
            filelock.FileLock(path / _LOCK, timeout=0),
            ocp.CheckpointManager(path / "checkpoints", options=options) as manager,
        ):
            yield RunDirectory(path, recipe, photos, manager)
    except filelock.Timeout:
        raise InputError(f"{path} is in use by a running process") from None
