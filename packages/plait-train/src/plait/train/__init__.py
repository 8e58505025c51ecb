"""Batches, the training loop, checkpoints and data-parallel training."""

from ._callbacks import Every
from ._checkpoints.contents import load, save
from ._checkpoints.file import CheckpointError
from ._distributed.world import World
from ._early_stopping import EarlyStopping
from ._evaluate import WholeMetric, evaluate
from ._fit import fit
from ._gradients import value_and_grad
from ._history import History
from ._loader import DataLoader
from ._pytorch.load import load_pytorch
from ._pytorch.save import save_pytorch
from ._trainer import NonFiniteError

__all__ = [
    "CheckpointError",
    "DataLoader",
    "EarlyStopping",
    "Every",
    "History",
    "NonFiniteError",
    "WholeMetric",
    "World",
    "evaluate",
    "fit",
    "load",
    "load_pytorch",
    "save",
    "save_pytorch",
    "value_and_grad",
]
