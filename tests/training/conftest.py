import pytest

from cycle_ir.training.trainer import Trainer


@pytest.fixture
def without_validation(monkeypatch):
    """Skips the validation at the end of a run, whose programs take long to compile."""
    monkeypatch.setattr(Trainer, "compute_validation_loss", lambda *_: 0.0)
    monkeypatch.setattr(Trainer, "render_summaries", lambda *_: {})
