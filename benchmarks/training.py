"""Steps a second and peak memory of one recipe, with loading and without compilation."""

import argparse
import resource
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import jax

from benchmarks.report import print_table_header, print_table_row
from cycle_ir.runtime.allocator import disable_heap_trimming
from cycle_ir.training.cycle import Ratios
from cycle_ir.training.recipes import RECIPES, make_recipe
from cycle_ir.training.recipes.base import Recipe
from cycle_ir.training.recipes.paper import PaperRecipe
from cycle_ir.training.step import init_state, replicate_tree
from cycle_ir.training.trainer import Trainer

TITLES = "Recipe", "Size", "Batch", "Steps a second", "Images a second", "Peak memory"


@dataclass(frozen=True)
class _FixedRatioRecipe(PaperRecipe):
    """One compilation for nine: its HR has 8 times the image's area, and theirs 8.3 on average."""

    def get_variant(self, step: int | None) -> Ratios:
        return 0.25, 0.5


def time_training(recipe: Recipe, step_count: int) -> Iterator[list[object] | None]:
    """Yield None once compiled, and then a row under `TITLES`. The peak is the process's."""
    disable_heap_trimming()
    config = recipe.config
    if isinstance(recipe, PaperRecipe):
        recipe = _FixedRatioRecipe(config)
    trainer, state = Trainer(recipe), replicate_tree(init_state(recipe.init_params()))
    with closing(trainer):
        state, _ = jax.block_until_ready(trainer.run_step(state, 0))
        yield None
        start = time.perf_counter()
        for step in range(1, step_count + 1):
            state, _ = trainer.run_step(state, step)
        jax.block_until_ready(state)
        rate = step_count / (time.perf_counter() - start)

    on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    peak = on_device or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    size, image_rate = f"{config.size[1]}x{config.size[0]}", f"{rate * config.batch:.2f}"
    yield [config.recipe, size, config.batch, f"{rate:.2f}", image_rate, f"{peak / 1e9:.1f} GB"]


def make_selected_recipe(name: str, args: argparse.Namespace, **options: object) -> Recipe:
    """Return the recipe `name` for `args.data`, `args.size`, `args.boxes` and `args.masks`."""
    overrides = {
        "size": args.size and tuple(args.size),
        "boxes": name == "small" and tuple(args.boxes),
        "masks": name == "small" and args.masks,
    }
    return make_recipe(args.data, name, **{k: v for k, v in overrides.items() if v} | options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a directory of images")
    parser.add_argument("--recipe", choices=RECIPES, default="default")
    parser.add_argument("--boxes", nargs="+", default=[], help="COCO files, for the small recipe")
    parser.add_argument("--masks", help="a directory of subject masks, for the small recipe")
    parser.add_argument("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--steps", type=int, default=40, help="how many to time")
    args = parser.parse_args()
    _, row = time_training(make_selected_recipe(args.recipe, args), args.steps)
    assert row
    print_table_header(*TITLES)
    print_table_row(row)


if __name__ == "__main__":
    main()
