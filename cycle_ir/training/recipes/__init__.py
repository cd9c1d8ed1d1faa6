"""One object for each way to train. This file needs no JAX, so that --help answers at once."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from cycle_ir.training.config import Config

if TYPE_CHECKING:
    from cycle_ir.training.recipes.base import Recipe

RECIPES = {
    "default": "default:DefaultRecipe",
    "cycle": "cycle:CycleRecipe",
    "paper": "paper:PaperRecipe",
    "small": "small:SmallRecipe",
}


def make_recipe(data: str, recipe: str = "default", **options: Any) -> "Recipe":
    """Return the named `recipe`, with its defaults for the `Config` fields not in `options`."""
    recipe_class = resolve_name(f"{__name__}.{RECIPES[recipe]}")
    return recipe_class(Config(data, recipe, **(recipe_class.defaults | options)))
