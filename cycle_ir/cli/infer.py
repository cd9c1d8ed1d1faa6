"""The `cycle-ir` command."""

import argparse
import gc
import os
import signal
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from cycle_ir.cli import FAILED, INTERRUPTED, STREAM, IfExists
from cycle_ir.cli.jobs import Job, plan_jobs
from cycle_ir.cli.parser import Parser, silence_library_logs
from cycle_ir.cli.report import FatalError, ReportWriter, print_diagnostic, redirect_warnings
from cycle_ir.errors import InputError, format_error
from cycle_ir.pipeline.option_parser import CliOptions, add_options, parse_options
from cycle_ir.runtime.devices import configure_accelerator

EXAMPLES = """examples:
  cycle-ir photo.jpg --width 50% -o narrow.jpg
  cycle-ir photos/ --aspect 9:16 --report report.jsonl -o stories/
  cycle-ir photo.jpg --size 1080x1080 --size 1200x630 -o social/
  cycle-ir photo.jpg --width 50% --protect 10%,5%,60%,90% --explain -o narrow.jpg
  cycle-ir people/ --size 256x256 --zoom head -o avatars/
  cycle-ir clip.mp4 --aspect 9:16 -o story.mp4
  cycle-ir - --aspect 1:1 --format webp -o - < photo.jpg > square.webp

exit status: 0 all done, 1 some file failed, 2 wrong usage, 130 interrupted
"""


def build_parser() -> Parser:
    parser = Parser("cycle-ir", "Change a photo's shape around what matters in it.", EXAMPLES)
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="images, clips, directories, or - for a pipe")
    add("-o", "--output", required=True, help="a file, a directory, or - for standard output")
    add("--weights", metavar="PATH", help="a training run or weights file; 'shipped' for IRNet")
    add_choice = partial(
        parser.add_mutually_exclusive_group().add_argument,
        action="store_const",
        dest="if_exists",
        default=IfExists.FAIL,
    )
    add_choice("--overwrite", const=IfExists.OVERWRITE, help="replace existing files")
    add_choice("--skip-existing", const=IfExists.SKIP, help="skip outputs that exist")
    add("--explain", action="store_true", help="also write NAME-explain.jpg: attention and grid")
    add("--report", metavar="FILE", help="a line of JSON for each output: crop and concerns")
    add_options(parser)
    return parser


def _build_jobs(args: argparse.Namespace, options: CliOptions) -> list[Job]:
    if args.output == STREAM and sys.stdout and sys.stdout.isatty():
        raise InputError("standard output is a terminal; redirect it, or name a file")
    if args.output == args.report == STREAM:
        raise InputError("the image and the report cannot share standard output")
    jobs, notices = plan_jobs(
        args.inputs,
        args.output,
        options,
        explain=args.explain,
        skip_existing=args.if_exists is IfExists.SKIP,
        report=None if args.report in (None, STREAM) else Path(args.report),
        other_inputs=[Path(path) for path in (args.weights, args.vgg) if path],
    )
    for notice in notices:
        print_diagnostic(notice)
    return jobs


def _execute_jobs(args: argparse.Namespace, options: CliOptions, jobs: list[Job]) -> int:
    from cycle_ir.cli.batch import run_jobs
    from cycle_ir.cli.worker import Worker

    configure_accelerator(None if any(job.is_clip for job in jobs) else len(jobs))
    worker = Worker(args.weights, args.vgg, options, overwrite=args.if_exists is IfExists.OVERWRITE)
    with (
        closing(ReportWriter(args.report, args.if_exists)) as report,
        redirect_warnings(),
    ):
        return FAILED if run_jobs(worker, jobs, report, args.if_exists) or report.is_refused else 0


def main(argv: list[str] | None = None) -> int:
    parser = build_parser()
    args = parser.parse_intermixed_args(argv)
    silence_library_logs()
    try:
        try:
            options = parse_options(args, masks=True)
            jobs = _build_jobs(args, options)
        except InputError as error:
            parser.error(str(error))
        return _execute_jobs(args, options, jobs)
    except FatalError as error:
        print_diagnostic(str(error))
    except OSError as error:
        print_diagnostic(f"{error.filename}: {format_error(error)}")
    except KeyboardInterrupt:
        print_diagnostic("interrupted")
        return INTERRUPTED
    return FAILED


def run() -> None:
    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.Signals[name], signal.default_int_handler)  # clean up like Ctrl-C
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    # Our matrices are small: NumPy's threads would only add start-up time and busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Garbage collection during JAX's import, and interpreter shutdown, would each cost
    # more than retargeting a small photo. The collector is enabled again after that import.
    gc.disable()
    status = main()
    sys.stderr.flush()
    os._exit(status)
