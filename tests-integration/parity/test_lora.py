"""The LoRA example, with a tiny random configuration, against the Llama of ``transformers``."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM

from plait import nn, optimisers, train

lora = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/lora.py")))

CONFIG = {
    "vocab_size": 50,
    "hidden_size": 48,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-2,
    "rope_theta": 100.0,
}
SAMPLES = [([1, 7, 9, 30], [11, 12, 13]), ([1, 8], [40, 41])]


@pytest.fixture
def models(tmp_path):
    """Theirs, and the example's with the same weights."""
    theirs = LlamaForCausalLM(LlamaConfig(**CONFIG, tie_word_embeddings=True))
    generator = torch.Generator().manual_seed(0)
    for weight in theirs.parameters():
        torch.nn.init.normal_(weight, float(weight.ndim == 1), 0.3, generator)
    theirs.save_pretrained(tmp_path)
    return theirs, train.load_pytorch(tmp_path, lora.Llama(CONFIG), names=lora.NAMES)


def test_logits_match(models):
    theirs, ours = models
    ids, _ = lora.padded(SAMPLES)
    expected = theirs(torch.tensor(ids)).logits.detach().numpy()
    np.testing.assert_allclose(ours(ids), expected, rtol=0, atol=1e-4, strict=True)


def test_the_cache_gives_the_same_text(models):
    theirs, ours = models
    lengths = []
    for start in [1, 7, 9], [3, 20, 4, 33], [45]:
        ids = theirs.generate(torch.tensor([start]), max_new_tokens=12, do_sample=False)
        expected = [token for token in ids[0, len(start) :].tolist() if token != lora.END_OF_TURN]
        assert list(lora.continuation(ours, start, 12)) == expected
        lengths.append(len(expected))
    assert min(lengths) < max(lengths) == 12


def test_the_corrections_get_pytorchs_gradients(models, backend):
    theirs, ours = models
    rng = np.random.default_rng(0)
    state = lora.adapt(ours, 3, optimisers.Adam(), rng)
    expected = []
    for block, layer in zip(ours.blocks, theirs.model.layers, strict=True):
        projections = layer.self_attn.q_proj, layer.self_attn.v_proj
        adapted = block.attention.query, block.attention.value
        for own, base in zip(adapted, projections, strict=True):
            own.correction[1].weight += rng.normal(0, 0.3, own.correction[1].weight.shape)
            a, b = (torch.tensor(part.weight, requires_grad=True) for part in own.correction)
            base.register_forward_hook(lambda _, x, y, a=a, b=b: y + x[0] @ a @ b)
            expected += [a, b]
    ids, targets = lora.padded(SAMPLES)
    # Given the whole text as labels, transformers finds each token's successor itself.
    labels = [[-100] * 4 + [11, 12, 13, 2], [-100] * 2 + [40, 41, 2] + [-100] * 3]
    whole = torch.tensor(np.pad(ids, ((0, 0), (0, 1)), constant_values=2))
    their_loss = theirs(whole, labels=torch.tensor(labels)).loss
    their_loss.backward()

    value, grads = train.value_and_grad(lora.loss, state, backend=backend)(ours, ids, targets)
    assert value == pytest.approx(their_loss.item(), rel=1e-5)
    for found, weight in zip(nn.state(grads).values(), expected, strict=True):
        np.testing.assert_allclose(found, weight.grad.numpy(), rtol=1e-3, atol=1e-4)


def test_it_learns_answers_by_its_corrections_alone(models):
    _, model = models
    state = lora.adapt(model, 4, optimisers.Adam(0.03), np.random.default_rng(0))
    before = nn.state(model)
    batches = train.DataLoader(SAMPLES, 2, collate=lora.padded)
    train.fit(lora.loss, model, batches, state, epochs=40, progress=False)
    for question, answer in SAMPLES:
        assert list(lora.continuation(model, question, 9)) == answer
    for name, weight in nn.state(model).items():
        assert np.array_equal(weight, before[name]) == ("correction" not in name)
