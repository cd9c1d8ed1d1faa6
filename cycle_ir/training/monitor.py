"""The progress bar and the TensorBoard logs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter
from tqdm import tqdm


class Monitor:
    def __init__(self, directory: Path, start: int, total: int) -> None:
        # Purging hides what a killed run logged after its last checkpoint.
        self._writer = SummaryWriter(str(directory / "logs"), purge_step=start + 1, flush_secs=20)
        self._bar = tqdm(total=total, initial=start, unit="step", smoothing=0.02, mininterval=1)
        self._losses: dict[str, str] = {}

    def _show_loss(self, name: str, value: float) -> None:
        self._losses[name] = f"{value:.4g}"
        self._bar.set_postfix(self._losses, refresh=False)

    def log_step(self, step: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if np.isfinite(value):
                self._writer.add_scalar(f"train/{name}", value, step)
        self._show_loss("loss", metrics["loss"])
        self._bar.update()

    def log_validation(self, step: int, loss: float, images: Mapping[str, Any]) -> None:
        self._show_loss("validation", loss)
        self._writer.add_scalar("validation/loss", loss, step)
        for name, batch in images.items():
            self._writer.add_image(name, np.clip(batch[0], 0, 1), step, dataformats="HWC")

    def close(self) -> None:
        self._bar.close()
        self._writer.close()
