"""Everything that decides what a run computes."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from cycle_ir.errors import InputError

LOSSES = ("perceptual", "pixel", "both")
COMPARISONS = ("means", "activations")
CYCLES = ("pair", "top", "bottom")
PRECISIONS = ("auto", "float32", "bfloat16")
MIN_CROP_FRACTION = 0.6  # the least fraction of an image's side
ORDER_STREAM, EXAMPLE_STREAM, VARIANT_STREAM = range(3)  # independent streams of randomness


def _make_optional_field(default: Any) -> Any:
    """Return a field that only some recipes read."""
    return field(default=default, metadata={"optional": True})


@dataclass(frozen=True)
class Config:
    data: str  # a directory, or tfds:NAME
    recipe: str
    batch: int  # over all devices and hosts
    size: tuple[int, int]  # height, width
    reuse: int  # steps that each prepared batch serves
    steps: int | None = None  # None for the recipe's number of epochs
    learning_rate: float = 1e-3
    seed: int = 0
    init: str | None = None
    precision: str = "auto"
    cycle: str = _make_optional_field("pair")
    loss: str = _make_optional_field("perceptual")
    masks: str | None = _make_optional_field(None)
    mu: float = _make_optional_field(1.0)
    psi: float = _make_optional_field(1.0)
    compare: str | None = _make_optional_field(
        None
    )  # None: as the run began, and "means" for a new one
    teacher: float = _make_optional_field(0.0)  # its fraction of the target map
    boxes: tuple[str, ...] = _make_optional_field(())  # files in COCO's format
    fonts: str | None = _make_optional_field(None)  # a directory

    def __post_init__(self) -> None:
        choices = {"loss": LOSSES, "cycle": CYCLES, "precision": PRECISIONS}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise InputError(
                    f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}"
                )
        if self.compare not in (None, *COMPARISONS):
            raise InputError(
                f"compare must be one of {', '.join(COMPARISONS)}, not {self.compare!r}"
            )
        minima = {"batch": 1, "reuse": 1, "steps": 0, "seed": 0, "learning_rate": 0}
        for name, bound in (minima | {"mu": 0.6, "psi": 0.2}).items():
            value = getattr(self, name)
            if value is not None and not bound <= value < math.inf:
                raise InputError(f"{name.replace('_', ' ')} must be at least {bound}, not {value}")
        if not all(32 <= side <= 2048 and side % 16 == 0 for side in self.size):
            raise InputError(
                "each side of size must be a multiple of 16 from 32 to 2048, "
                f"not {self.size[1]}x{self.size[0]}"
            )
        if not 0 <= self.teacher <= 1:
            raise InputError(f"teacher must be from 0 to 1, not {self.teacher}")

    def get_identity(self) -> dict[str, Any]:
        """Return the JSON values that must match for a run to resume: all but `steps`."""
        values = asdict(self) | {"size": list(self.size), "compare": self.compare or "means"}
        values["boxes"] = list(self.boxes)
        del values["steps"]
        return values
