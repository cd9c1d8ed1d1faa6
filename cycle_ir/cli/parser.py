"""The commands' shared argument parser. Imports no NumPy or JAX, so that --help is fast."""

import argparse
import logging
import os
from typing import NoReturn

from cycle_ir import __version__
from cycle_ir.cli import WRONG_USAGE


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, examples: str) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.add_argument("--version", action="version", version=f"{prog} {__version__}")
        self.add_argument(
            "--vgg", metavar="PATH", help="VGG16's model.safetensors, instead of fetching it"
        )

    def error(self, message: str) -> NoReturn:
        self.exit(WRONG_USAGE, f"{self.prog}: {message} (see --help)\n")


def silence_library_logs() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    for name in ("jax", "absl", "tifffile", "imagecodecs", "PIL"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
