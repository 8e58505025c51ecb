"""Fit an unchanged SciPy model, and then train a small convolutional network on images.

The options are all for the network. With any of them, the fit is left out.
"""

import argparse
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plait import ad, nn, optimisers, train
from plait.ad.engine import resolve_backend

from .fitting import fit_influenza
from .idx import Array, DataError, read_folder

Split = tuple[Array, Array]


@dataclass(frozen=True)
class Task:
    training: Split
    test: Split
    batch_size: int
    epochs: int


def digits() -> Task:
    from sklearn.datasets import load_digits  # Slow to import, and only this task needs it.

    data = load_digits()
    images, labels = _scaled(data.images, 16), data.target
    test, training = np.split(np.random.default_rng(0).permutation(len(labels)), [360])
    return Task((images[training], labels[training]), (images[test], labels[test]), 32, 8)


def idx_files(folder: Path) -> Task:
    training, test = [(_scaled(x, 255), y.astype(np.int64)) for x, y in read_folder(folder)]
    return Task(training, test, 128, 3)


def _scaled(images: Array, white: int) -> Array:
    return np.divide(images[..., None], white, dtype=np.float32)


def network(height: int, width: int, classes: int, rng: np.random.Generator) -> nn.Chain:
    return nn.Chain(
        nn.Conv((3, 3), 1, 32, padding=1, bias=False, rng=rng),
        nn.BatchNorm(32, nn.relu),
        nn.MaxPool((2, 2)),
        nn.Conv((3, 3), 32, 64, padding=1, bias=False, rng=rng),
        nn.BatchNorm(64, nn.relu),
        nn.MaxPool((2, 2)),
        nn.flatten,
        nn.Dense((height // 4) * (width // 4) * 64, classes, rng=rng),
    )


def loss(model: nn.Chain, images: Array, labels: Array) -> Any:
    return nn.losses.logit_cross_entropy(model(images), labels)


def accuracy(model: nn.Chain, images: Array, labels: Array) -> Any:
    return np.mean(model(images).argmax(axis=-1) == labels)


def report(model: nn.Chain, history: train.History) -> None:
    print(f"Epoch {history.epochs}: loss {history.loss[-1]:.4f}", flush=True)


def run(task: Task, epochs: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    _, height, width, _ = task.training[0].shape
    model = network(height, width, int(max(task.training[1].max(), task.test[1].max())) + 1, rng)
    batches = train.DataLoader(task.training, task.batch_size, shuffle=True, rng=rng)
    optimiser = optimisers.Adam(optimisers.schedules.OneCycle(3e-3, epochs * len(batches)))
    train.fit(loss, model, batches, optimiser, epochs=epochs, callbacks=[report])
    test = train.DataLoader(task.test, task.batch_size)
    return train.evaluate({"accuracy": accuracy}, model, test)["accuracy"]


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python tools/run.py demo", description=__doc__)
    parser.add_argument(
        "--data",
        type=lambda word: Path(os.path.expanduser(word)),  # A shell leaves --data=~/x as it is.
        metavar="DIR",
        help="a folder of MNIST-format IDX files, gzipped or not, or the root that torchvision "
        "downloaded them to (default: scikit-learn's digits)",
    )
    parser.add_argument("--backend", help="an installed AD engine, such as tracker or cached")
    parser.add_argument("--epochs", type=int, help="default: 8 on the digits, 3 with --data")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the shuffling")
    options = parser.parse_args(words)
    if options.seed < 0 or (options.epochs is not None and options.epochs < 1):
        parser.error("--epochs must be positive, and --seed must not be negative")
    try:
        engine = resolve_backend(options.backend)
    except (ValueError, ImportError) as error:
        parser.error(str(error))
    if not words:
        fit_influenza()
    try:
        task = digits() if options.data is None else idx_files(options.data)
    except DataError as error:
        sys.exit(f"error: {error}")
    print(f"Training a convolutional network on {len(task.training[1])} images", flush=True)
    with ad.using(engine):
        print(f"Test accuracy: {run(task, options.epochs or task.epochs, options.seed):.4f}")


if __name__ == "__main__":
    main(sys.argv[1:])
