"""Classify a photograph with a pretrained ResNet-18, then teach it new classes.

pip install huggingface_hub pillow scikit-learn
python docs/examples/resnet.py [PHOTOGRAPH]
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from plait import nn, optimisers, train

Array = Any


class Block(nn.Module):
    """Two convolutions beside a shortcut. The attributes have timm's names, so need no mapping."""

    def __init__(self, inputs: int, outputs: int, stride: int, *, rng: np.random.Generator) -> None:
        shared: dict[str, Any] = {"bias": False, "init": nn.init.kaiming_normal, "rng": rng}
        self.conv1 = nn.Conv((3, 3), inputs, outputs, stride=stride, padding=1, **shared)
        self.bn1 = nn.BatchNorm(outputs, nn.relu)
        self.conv2 = nn.Conv((3, 3), outputs, outputs, padding=1, **shared)
        self.bn2 = nn.BatchNorm(outputs)
        self.downsample: Any = nn.identity
        if stride != 1 or inputs != outputs:
            shortcut = nn.Conv((1, 1), inputs, outputs, stride=stride, **shared)
            self.downsample = nn.Chain(shortcut, nn.BatchNorm(outputs))

    def __call__(self, x: Array) -> Array:
        y = self.bn1(self.conv1(x))
        return nn.relu(self.bn2(self.conv2(y)) + self.downsample(x))


def resnet18(classes: int = 1000, *, rng: Any = None) -> nn.Chain:
    """Make an untrained ResNet-18, from ``(batch, height, width, 3)`` to ``(batch, classes)``."""
    rng = np.random.default_rng(rng)

    def stage(inputs: int, outputs: int, stride: int) -> nn.Chain:
        return nn.Chain(
            Block(inputs, outputs, stride, rng=rng), Block(outputs, outputs, 1, rng=rng)
        )

    backbone = nn.Chain(
        conv1=nn.Conv(
            (7, 7), 3, 64, stride=2, padding=3, bias=False, init=nn.init.kaiming_normal, rng=rng
        ),
        bn1=nn.BatchNorm(64, nn.relu),
        maxpool=nn.MaxPool((3, 3), stride=2, padding=1),
        layer1=stage(64, 64, 1),
        layer2=stage(64, 128, 2),
        layer3=stage(128, 256, 2),
        layer4=stage(256, 512, 2),
        pool=nn.GlobalMeanPool(),
    )
    return nn.Chain(backbone=backbone, head=nn.Dense(512, classes, rng=rng))


def pretrained() -> nn.Chain:
    """Download the weights, which were trained on ImageNet, and load them."""
    from huggingface_hub import hf_hub_download  # Here, so that resnet18 needs only plait.

    path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    return train.load_pytorch(path, resnet18(), names={"": "backbone", "fc": "head"})


def class_names() -> dict[int, str]:
    """Download the names of ImageNet's classes, which timm's repository does not hold."""
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())
    return {int(label): name for label, name in config["id2label"].items()}


def normalise(pixels: Array) -> Array:
    """Scale RGB values from 0 to 255 as they were scaled in training."""
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    return ((np.asarray(pixels) / 255 - mean) / std).astype(np.float32)


def read_photograph(path: str) -> Array:
    """Give the middle of a photograph as a batch of one, ``(1, 224, 224, 3)``."""
    from PIL import Image, ImageOps

    with Image.open(path) as image:
        return normalise(ImageOps.fit(image.convert("RGB"), (224, 224), bleed=0.025))[None]


def random_crops(
    photographs: list[Array], count: int, rng: np.random.Generator, size: int = 64
) -> tuple[Array, Array]:
    """Make a small data set: squares cut from the photographs, labelled by where they came from."""
    labels = np.arange(count) % len(photographs)
    crops = []
    for label in labels:
        top, left = rng.integers(np.subtract(photographs[label].shape[:2], size))
        crops.append(photographs[label][top : top + size, left : left + size])
    return normalise(crops), labels


def loss(model: nn.Chain, images: Array, labels: Array) -> Array:
    return nn.losses.logit_cross_entropy(model(images), labels)


def with_new_head(model: nn.Chain, classes: int, *, rng: np.random.Generator) -> nn.Chain:
    """Share the backbone, in test mode so that training leaves its running statistics alone."""
    return nn.Chain(backbone=nn.testmode(model["backbone"]), head=nn.Dense(512, classes, rng=rng))


def fine_tune(
    model: nn.Chain,
    images: Array,
    labels: Array,
    *,
    epochs: int,
    rng: np.random.Generator,
    **options: Any,
) -> train.History:
    """Train the head alone. The frozen backbone costs no backward work."""
    state = optimisers.setup(optimisers.Adam(1e-2), model)
    optimisers.freeze(state, "layers.backbone")
    batches = train.DataLoader((images, labels), 8, shuffle=True, rng=rng)
    return train.fit(loss, model, batches, state, epochs=epochs, **options)


def main() -> None:
    from sklearn.datasets import load_sample_images

    samples = load_sample_images()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photograph", nargs="?", default=samples.filenames[0])
    photograph = read_photograph(parser.parse_args().photograph)

    model, names = pretrained(), class_names()
    probabilities = nn.softmax(model(photograph))[0]
    for label in np.argsort(-probabilities)[:3]:
        print(f"{probabilities[label]:6.1%}  {names[label]}")

    rng = np.random.default_rng(0)
    model = with_new_head(model, len(samples.images), rng=rng)
    fine_tune(model, *random_crops(samples.images, 64, rng), epochs=3, rng=rng)
    images, labels = random_crops(samples.images, 64, rng)
    print(
        f"New crops matched to their photograph: {np.mean(model(images).argmax(-1) == labels):.0%}"
    )


if __name__ == "__main__":
    main()
