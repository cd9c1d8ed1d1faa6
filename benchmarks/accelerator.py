"""Check an accelerator's results against the CPU's, and time training and retargeting on it.

Each task has its own process. They all compile at once, and are then timed one at a time.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import jax
import numpy as np

from benchmarks import speed_batch, training
from benchmarks.isolation import Task, TaskError
from benchmarks.report import print_table_header, print_table_row
from cycle_ir.training.recipes import RECIPES
from cycle_ir.training.step import init_state
from cycle_ir.training.trainer import Trainer

# The largest relative errors of the loss and of the gradient, against the CPU's in float32.
TOLERANCES = {"float32": (0.001, 0.05), "bfloat16": (0.05, 0.5)}
_MAX_MEAN_PIXEL_ERROR = 1  # of 255, between `retarget_batch` and `retarget` on the CPU
_COMPILATION_FRACTION = 0.75  # of the timeout, after which the tasks that are ready are timed
_SECTIONS = ("agreement", "retargeting", "training")


def _describe_devices() -> Iterator[str]:
    yield f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}"


def _run_first_step(name: str, args: argparse.Namespace, precision: str) -> Iterator[Any]:
    """Yield the type of the convolutions, and the loss and gradient of the real training step."""
    size = tuple(args.check_size)
    recipe = training.make_selected_recipe(name, args, precision=precision, size=size, batch=2)
    with closing(Trainer(recipe)) as trainer:
        state, metrics = trainer.run_step(init_state(recipe.init_params()), 0)
    # After one step, Adam's first moment is a constant times the gradient.
    gradient = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(state.adam.mu)])
    yield recipe.dtype.name, np.asarray(metrics["loss"]), gradient


def _time_training(name: str, args: argparse.Namespace) -> Iterator[Any]:
    return training.time_training(training.make_selected_recipe(name, args), args.steps)


def _compare_steps(expected_task: Task, actual_task: Task, deadline: float) -> list[object]:
    """Return the precision, the errors of the loss and of the gradient, and the verdict."""
    [(_, *expected)] = expected_task.iter_values(deadline)
    [(precision, *actual)] = actual_task.iter_values(deadline)
    errors = [
        np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in zip(expected, actual, strict=True)
    ]
    agrees = np.less(errors, TOLERANCES[precision]).all()
    return [precision, *(f"{error:.3%}" for error in errors), "yes" if agrees else "NO"]


def _print_agreement(tasks: dict[str, tuple[Task, Task]], deadline: float) -> bool:
    """Print a row for each recipe's pair of tasks, and return whether all agree."""
    print_table_header("Recipe", "Precision", "Error of the loss", "Of the gradient", "Agrees")
    verdicts = []
    for name, pair in tasks.items():
        try:
            row = _compare_steps(*pair, deadline)
        except TaskError as error:
            row = [f"FAILED: {error}"]
            for task in pair:
                task.stop_process()
        print_table_row([name, *row])
        verdicts.append(row[-1] == "yes")
    return all(verdicts)


def _print_timings(tasks: dict[str, Task], deadline: float, outputs: dict[str, Any]) -> bool:
    """Print the rows of `tasks`, put their arrays in `outputs`, and return whether all ended."""
    succeeded = True
    for name in sorted(tasks, key=lambda name: not tasks[name].wait_for_value(0)):
        try:
            for value in tasks[name].iter_values(deadline):
                if isinstance(value, np.ndarray):
                    outputs[name] = value
                elif value:
                    print_table_row(value)
        except TaskError as error:
            print_table_row([name, f"FAILED: {error}"])
            succeeded = False
    return succeeded


def _print_pixel_agreement(outputs: dict[str, np.ndarray]) -> bool:
    """Compare each task's images with the CPU's, and return whether nine in ten agree."""
    expected, verdicts = outputs.pop("one image on the CPU", None), []
    if expected is None:
        return True
    for name, actual in outputs.items():
        errors = np.abs(actual.astype(np.float32) - expected).mean(axis=(1, 2, 3))
        agrees = errors < _MAX_MEAN_PIXEL_ERROR
        print(
            f"\n{name}: {agrees.sum()} of {len(agrees)} outputs match the CPU's; mean error "
            f"{np.median(errors):.3f} of 255 in the median image, {errors.max():.3f} in the worst"
        )
        verdicts.append(agrees.mean() >= 0.9)  # rounding may decide between two equal layouts
    return all(verdicts)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, size = parser.add_argument, {"type": int, "nargs": 2, "metavar": ("HEIGHT", "WIDTH")}
    add("--data", required=True, help="a directory of images")
    add("--only", nargs="+", choices=_SECTIONS, default=_SECTIONS, help="sections to run (all)")
    add("--recipes", nargs="+", choices=RECIPES, help="(paper, cycle; for agreement, default too)")
    add("--boxes", nargs="+", default=[], help="COCO files, for the small recipe")
    add("--masks", help="a directory of subject masks, for the small recipe")
    add("--check-size", default=(64, 96), help="for agreement (64 96)", **size)  # type: ignore[arg-type]
    add("--size", default=(240, 320), help="for training (240 320)", **size)  # type: ignore[arg-type]
    add("--steps", type=int, default=30, help="training steps to time (30)")
    add("--image-size", default=(768, 1024), help="for retargeting (768 1024)", **size)  # type: ignore[arg-type]
    add("--batch", type=int, default=32, help="images to retarget at once (32)")
    add("--timeout", type=float, default=230, metavar="SECONDS", help="for everything (230)")
    return parser.parse_args()


def main() -> None:
    args, start = _parse_arguments(), time.monotonic()
    deadline = start + args.timeout
    compilation_deadline = start + _COMPILATION_FRACTION * args.timeout
    with ExitStack() as stack:

        def start_task(function: Any, *arguments: Any, **environment: str) -> Task:
            task = Task(function, *arguments, XLA_PYTHON_CLIENT_PREALLOCATE="false", **environment)
            stack.callback(task.stop_process)
            return task

        devices, agreement, retargeting, throughput = start_task(_describe_devices), {}, {}, {}
        if "retargeting" in args.only:
            inputs = args.data, args.batch, tuple(args.image_size)
            retargeting = {
                "retarget_batch": start_task(speed_batch.time_batch, *inputs),
                "stages": start_task(speed_batch.time_batch_stages, *inputs),
                "one image": start_task(speed_batch.time_single_image, *inputs),
                "one image on the CPU": start_task(
                    speed_batch.time_single_image, *inputs, JAX_PLATFORMS="cpu"
                ),
            }
        if "training" in args.only:
            names = args.recipes or ("cycle", "paper")
            throughput = {name: start_task(_time_training, name, args) for name in names}
        if "agreement" in args.only:
            for name in args.recipes or ("default", "cycle", "paper"):
                agreement[name] = (
                    start_task(_run_first_step, name, args, "float32", JAX_PLATFORMS="cpu"),
                    start_task(_run_first_step, name, args, "auto"),
                )

        print(f"On {', '.join(devices.iter_values(deadline))}, JAX {jax.__version__}\n", flush=True)
        verdicts = [_print_agreement(agreement, compilation_deadline)] if agreement else []
        timed = (retargeting | throughput).items()
        pending = [name for name, task in timed if not task.wait_for_value(compilation_deadline)]
        print(f"\nTiming after {time.monotonic() - start:.0f} s. Still compiling: {pending}\n")
        if retargeting:
            outputs: dict[str, np.ndarray] = {}
            height, width = args.image_size
            title = f"{args.batch} x {width}x{height} to half width"
            print_table_header(title, "Milliseconds", "For each image")
            verdicts += (
                _print_timings(retargeting, deadline, outputs),
                _print_pixel_agreement(outputs),
            )
        if throughput:
            print()
            print_table_header(*training.TITLES)
            verdicts.append(_print_timings(throughput, deadline, {}))
    print(f"\nDone after {time.monotonic() - start:.0f} s")
    if not all(verdicts):
        sys.exit("a task failed, or this device does not agree with the CPU")


if __name__ == "__main__":
    main()
