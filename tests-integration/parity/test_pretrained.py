"""The pretrained examples, against the same weights run by ``torch.nn.functional``."""

import copy
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images
from torch.nn import functional as F

from plait import ad, nn

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"

resnet = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "resnet.py")))
gpt2 = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "gpt2.py")))


def weights_of(repository):
    return load_file(hf_hub_download(repository, "model.safetensors"))


def their_resnet(weights, x):
    def conv(x, conv_name, norm_name, stride=1):
        kernel = weights[f"{conv_name}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        return F.batch_norm(x, *[weights[f"{norm_name}.{part}"] for part in parts])

    x = F.max_pool2d(conv(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in [f"layer{stage}.{at}" for stage in (1, 2, 3, 4) for at in (0, 1)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        y = conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1).relu()
        if shrinks:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + conv(y, f"{block}.conv2", f"{block}.bn2")).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def their_gpt2(weights, ids):
    def pair(name):
        return weights[f"transformer.{name}.weight"], weights[f"transformer.{name}.bias"]

    def linear(x, name):
        weight, bias = pair(name)
        return x @ weight + bias

    def norm(x, name):
        return F.layer_norm(x, (768,), *pair(name))

    tokens = weights["transformer.wte.weight"]
    x = tokens[ids] + weights["transformer.wpe.weight"][: ids.shape[1]]
    for block in [f"h.{at}" for at in range(6)]:
        stacked = linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = stacked.unflatten(-1, (3, 12, 64)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        x = x + linear(mixed, f"{block}.attn.c_proj")
        hidden = F.gelu(linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc"), approximate="tanh")
        x = x + linear(hidden, f"{block}.mlp.c_proj")
    return norm(x, "ln_f") @ tokens.T


@pytest.fixture(scope="class")
def model():
    return resnet.pretrained()


@pytest.fixture(scope="class")
def loaded():
    return gpt2.pretrained()


class TestResNet:
    def test_logits_match_pytorch(self, model):
        x = np.concatenate(
            [resnet.read_photograph(path) for path in load_sample_images().filenames]
        )
        expected = their_resnet(weights_of("timm/resnet18.a1_in1k"), torch.tensor(x).movedim(-1, 1))
        np.testing.assert_allclose(model(x), expected.numpy(), rtol=0, atol=1e-3, strict=True)

    def test_it_takes_a_pagoda_for_a_grand_building(self, model):
        logits = model(resnet.read_photograph(load_sample_images().filenames[0]))
        names = resnet.class_names()
        assert {"palace", "monastery"} <= {names[label] for label in np.argsort(-logits[0])[:5]}

    def test_a_new_head_learns_while_the_backbone_stays_as_it_was(self, model, backend):
        rng, before = np.random.default_rng(0), nn.state(model["backbone"])
        data = resnet.random_crops(load_sample_images().images, 16, rng)
        tuned = resnet.with_new_head(model, 2, rng=rng)
        first_loss = resnet.loss(tuned, *data)
        resnet.fine_tune(tuned, *data, epochs=3, rng=rng, backend=backend, progress=False)
        assert resnet.loss(tuned, *data) < first_loss / 2
        np.testing.assert_equal(nn.state(tuned["backbone"]), before)


class TestGPT2:
    def test_logits_match_pytorch(self, loaded):
        model, tokeniser = loaded
        ids, _ = gpt2.encode(tokeniser, gpt2.SENTENCES)
        expected = their_gpt2(weights_of(gpt2.REPOSITORY), torch.tensor(ids))
        np.testing.assert_allclose(model(ids), expected.numpy(), rtol=0, atol=1e-3, strict=True)

    def test_the_tied_embedding_gets_pytorchs_gradient(self, loaded, backend):
        model, tokeniser = loaded
        ids, targets = gpt2.encode(tokeniser, ["One strand.", "Three strands make a plait."])
        weights = weights_of(gpt2.REPOSITORY)
        tokens = weights["transformer.wte.weight"].requires_grad_()
        logits = their_gpt2(weights, torch.tensor(ids))
        F.cross_entropy(logits.flatten(0, 1), torch.tensor(targets).flatten()).backward()
        found = ad.grad(gpt2.loss, backend=backend)(model, ids, targets).tokens.weight
        assert np.abs(found - tokens.grad.numpy()).max() < 1e-3 * tokens.grad.abs().max()

    def test_it_continues_a_prompt(self, loaded):
        assert gpt2.generate(*loaded, "The United States of", 1) == "The United States of America"
        sampled = gpt2.generate(*loaded, "Once", 3, rng=np.random.default_rng(0))
        assert sampled.startswith("Once") and sampled != gpt2.generate(*loaded, "Once", 3)

    def test_fine_tuning_lowers_the_loss(self, loaded):
        model, tokeniser = copy.deepcopy(loaded[0]), loaded[1]
        data = gpt2.encode(tokeniser, gpt2.SENTENCES)
        before = gpt2.loss(model, *data)
        gpt2.fine_tune(model, tokeniser, gpt2.SENTENCES, epochs=2, progress=False)
        assert gpt2.loss(model, *data) < 0.8 * before
