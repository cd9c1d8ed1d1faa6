"""The compiled functions of training, which run on all devices of all hosts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from cycle_ir.models import Params
from cycle_ir.training.recipes.base import Arrays, Recipe

_ADAM = optax.scale_by_adam()


class State(NamedTuple):
    head: Params  # the trained layers, of any network
    adam: Any


def init_state(head: Params) -> State:
    """Return the state at step 0 for the trained layers `head`."""
    return State(head, _ADAM.init(head))


def replicate_tree[Tree](tree: Tree) -> Tree:
    """Return `tree` on every device, as the step returns it, so that the step compiles once."""
    identity = jax.pmap(lambda tree, _: tree, "devices", in_axes=(None, 0), out_axes=None)
    return identity(tree, np.zeros(jax.local_device_count()))


def make_preparation(recipe: Recipe) -> Callable[[Params, Any], Arrays]:
    """Return the pmapped `recipe.prepare_batch`. Only the batch has a device axis."""

    def prepare_batch(frozen: Params, batch: Arrays) -> Arrays:
        with recipe.use_precision():
            return recipe.prepare_batch(frozen, batch) | {"weight": batch["weight"]}

    return jax.pmap(prepare_batch, in_axes=(None, 0))


def make_step(recipe: Recipe, total_steps: int) -> Any:
    """Return the pmapped update. Only the prepared batch and `stop` have a device axis."""
    schedule = recipe.make_schedule(total_steps)

    def run_step(
        state: State, frozen: Params, prepared: Arrays, step: Array, stop: Array, variant: Any
    ) -> tuple[State, Arrays]:
        def compute_local_loss(head: Params) -> tuple[Array, Arrays]:
            terms = recipe.compute_losses(head, frozen, prepared, variant)
            sums = {name: (term * prepared["weight"]).sum() for name, term in terms.items()}
            loss = jnp.stack(list(sums.values())).sum()
            return loss, sums | {"loss": loss, "stop": stop}

        with recipe.use_precision():
            local_results = jax.grad(compute_local_loss, has_aux=True)(state.head)
        gradient, metrics = jax.lax.psum(local_results, "devices")
        direction, adam = _ADAM.update(gradient, state.adam)
        rate = schedule(step)  # here, since on the host it would wait for the device
        head = jax.tree.map(lambda value, update: value - rate * update, state.head, direction)

        norm = optax.tree.norm(gradient)
        finite = jnp.isfinite(metrics["loss"]) & jnp.isfinite(norm)
        state = jax.tree.map(lambda *pair: jnp.where(finite, *pair), State(head, adam), state)
        return state, metrics | {"gradient_norm": norm, "finite": finite}

    return jax.pmap(
        run_step,
        "devices",
        in_axes=(None, None, 0, None, 0, None),
        out_axes=None,
        static_broadcasted_argnums=5,
    )
