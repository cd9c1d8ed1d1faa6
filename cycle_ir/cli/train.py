"""The `cycle-ir-train` command."""

import argparse
import logging
import signal
import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from cycle_ir.cli import FAILED
from cycle_ir.cli.parser import Parser, silence_library_logs
from cycle_ir.errors import InputError, format_error
from cycle_ir.runtime.allocator import disable_heap_trimming
from cycle_ir.runtime.threads import count_cores
from cycle_ir.training.config import COMPARISONS, CYCLES, LOSSES, PRECISIONS, Config
from cycle_ir.training.recipes import RECIPES, make_recipe

if TYPE_CHECKING:
    from cycle_ir.training.recipes.base import Recipe

EXAMPLES = """examples:
  cycle-ir-train --data photos/ --out runs/mine
  cycle-ir-train --data photos/ --out runs/tuned --init shipped --teacher 0.3 --steps 500
  cycle-ir-train --data photos/ --out runs/cycle --recipe cycle

Run the same command again to resume. Use the result with: cycle-ir --weights runs/mine
"""


def _parse_size(text: str) -> tuple[int, int]:
    width, _, height = text.partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, not {text!r}")
    return int(height), int(width)


def _resolve_path(text: str) -> str:
    """Make a path absolute, so that a run is the same from any working directory."""
    return text if text.startswith("tfds:") else str(Path(text).resolve())


def _resolve_weights(text: str) -> str:
    return text if text == "shipped" else _resolve_path(text)


def build_parser() -> Parser:
    parser = Parser("cycle-ir-train", "Train Cycle-IR's attention on unlabelled photos.", EXAMPLES)
    add = parser.add_argument
    add("--data", required=True, type=_resolve_path, help="a directory of photos, or tfds:NAME")
    add("--out", required=True, type=Path, help="the run's directory")
    add(
        "--recipe",
        choices=RECIPES,
        help="default: regress on a map; cycle: learn from round trips; "
        "paper: as published; small: the built-in network",
    )
    add("--steps", type=int, help="(2000; cycle: 200; paper: 50 epochs)")
    add("--batch", type=int, help="photos a step, over all devices (8; cycle, paper: 4)")
    add("--size", type=_parse_size, metavar="WxH", help="(176x128; cycle: 128x96; paper: 320x240)")
    add("--learning-rate", type=float, metavar="RATE", help="Adam's (0.001; cycle: 0.0005)")
    add("--reuse", type=int, metavar="N", help="steps that each cached batch serves (4; others: 1)")
    add(
        "--init",
        type=_resolve_weights,
        metavar="WEIGHTS",
        help="start from 'shipped', a file or a run",
    )
    add(
        "--teacher",
        type=float,
        metavar="FRACTION",
        help="of DINO's attention in the target map; small: of DINOv2's pseudo-labels (0)",
    )
    add(
        "--masks",
        type=_resolve_path,
        metavar="DIR",
        help="named as the photos; small: of subjects; cycle, paper: to weight the loss",
    )
    add("--workers", type=int, metavar="N", help="loader processes (0, for threads, on few cores)")
    add("--seed", type=int, help="(0)")
    add("--precision", choices=PRECISIONS, help="auto: bfloat16 on accelerators, where it is safe")
    add("--metrics-every", type=int, metavar="STEPS", help="between fetches (10; on a CPU, 1)")
    add("--save-every", type=float, default=60, metavar="SECONDS", help="between checkpoints (60)")

    add = parser.add_argument_group("the small network (--recipe small)").add_argument
    add(
        "--boxes",
        type=_resolve_path,
        action="append",
        metavar="FILE",
        help="COCO's format; repeatable",
    )
    add("--fonts", type=_resolve_path, metavar="DIR", help="to draw text with (Pillow's own font)")

    add = parser.add_argument_group("the paper's ablations (--recipe cycle or paper)").add_argument
    add("--loss", choices=LOSSES, help="(perceptual)")
    add("--compare", choices=COMPARISONS, help="paper: as its code (means) or its text does")
    add("--cycle", choices=CYCLES, help="which round trips count (pair)")
    add("--mu", type=float, help="HR is mu / phi times the photo's size (1)")
    add("--psi", type=float, help="enlarging scales are 1 - S + psi (1)")

    add = parser.add_argument_group("several hosts: run the command on each").add_argument
    add("--distributed", action="store_true", help="find the others on a TPU pod or under Slurm")
    add("--coordinator", metavar="HOST:PORT", help="elsewhere: the first host's address,")
    add("--processes", type=int, metavar="N", help="the number of hosts,")
    add("--process-id", type=int, metavar="I", help="and this one's number, from 0")
    return parser


def _join_hosts(args: argparse.Namespace) -> None:
    import jax

    # JAX's own SIGTERM handler would replace ours.
    jax.config.update("jax_enable_preemption_service", False)
    if args.coordinator:
        jax.distributed.initialize(
            args.coordinator,
            args.processes,
            args.process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=args.coordinator,
        )
    elif args.distributed:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError("found no cluster; name its first host with --coordinator") from error


def _run_training(recipe: "Recipe", args: argparse.Namespace) -> int:
    _join_hosts(args)
    from tqdm.contrib.logging import logging_redirect_tqdm

    from cycle_ir.io.read import install_decoder_limits
    from cycle_ir.training.data.workers import MAX_WORKERS
    from cycle_ir.training.loop import train

    received: list[int] = []
    default_workers = min(count_cores() - 1, MAX_WORKERS) if count_cores() > 4 else 0

    def request_stop(signal_number: int, _: object) -> None:
        received.append(signal_number)
        signal.signal(signal_number, signal.SIG_DFL)  # a second one ends the process at once

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, request_stop)
    install_decoder_limits()
    silence_library_logs()
    logging.basicConfig(format="cycle-ir-train: %(message)s")
    with logging_redirect_tqdm():
        step, total, _ = train(
            recipe,
            args.out,
            vgg=args.vgg,
            workers=default_workers if args.workers is None else args.workers,
            save_seconds=args.save_every,
            metrics_interval=args.metrics_every,
            should_stop=lambda: bool(received),
        )
    if step < total:
        print(f"Saved at step {step} of {total}; the same command resumes.", file=sys.stderr)
        return 128 + (received[0] if received else signal.SIGTERM)
    print(f"Done after {step} steps. Use it with: cycle-ir --weights {args.out}", file=sys.stderr)
    return 0


def main(argv: list[str] | None = None) -> int:
    parser = build_parser()
    args = parser.parse_args(argv)
    silence_library_logs()
    options = {field.name: getattr(args, field.name) for field in fields(Config)}
    options["boxes"] = tuple(args.boxes or ())
    if (args.workers or 0) < 0:
        parser.error(f"--workers must be at least 0, not {args.workers}")
    if args.metrics_every is not None and args.metrics_every < 1:
        parser.error(f"--metrics-every must be at least 1, not {args.metrics_every}")
    try:
        recipe = make_recipe(**{k: value for k, value in options.items() if value is not None})
    except InputError as error:
        parser.error(str(error))
    if len({value is None for value in (args.coordinator, args.processes, args.process_id)}) > 1:
        parser.error("--coordinator, --processes and --process-id go together")
    try:
        return _run_training(recipe, args)
    except (InputError, OSError) as error:
        location = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
        print(f"cycle-ir-train: {location}{format_error(error)}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def run() -> None:
    disable_heap_trimming()
    sys.exit(main())
