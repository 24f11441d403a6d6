"""Opening what was stored: checkpoints of every released format, and saved models."""

from eigenlens.storage.checkpoints import Checkpoint, read_checkpoint
from eigenlens.storage.loading import load

__all__ = ["Checkpoint", "load", "read_checkpoint"]
