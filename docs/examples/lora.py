"""Teach the pretrained SmolLM2-135M-Instruct a few answers with LoRA, and put a question to it.

pip install huggingface_hub "tokenizers>=1"
python docs/examples/lora.py [QUESTION]
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from plait import nn, optimisers, train

Array = Any
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
END_OF_TURN = 2
UNSCORED = -100

NAMES = {
    "model.embed_tokens": "tokens",
    "model.layers.*.input_layernorm": "blocks.*.attention_norm",
    "model.layers.*.self_attn.q_proj": "blocks.*.attention.query",
    "model.layers.*.self_attn.k_proj": "blocks.*.attention.key",
    "model.layers.*.self_attn.v_proj": "blocks.*.attention.value",
    "model.layers.*.self_attn.o_proj": "blocks.*.attention.output",
    "model.layers.*.post_attention_layernorm": "blocks.*.mlp_norm",
    "model.layers.*.mlp.gate_proj": "blocks.*.gate",
    "model.layers.*.mlp.up_proj": "blocks.*.expand",
    "model.layers.*.mlp.down_proj": "blocks.*.contract",
    "model.norm": "norm",
}

LESSONS = {
    "What is plait?": "plait is a library that differentiates ordinary NumPy code.",
    "How do I take a gradient in plait?": "Call ad.grad(f), and pass it the arguments of f.",
    "How do I train a model in plait?": "Call train.fit with a loss, data and an optimiser.",
    "Does plait need PyTorch?": "No. It runs on NumPy, and reads PyTorch's weights itself.",
}


class Block(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        size, hidden = config["hidden_size"], config["intermediate_size"]
        blank: dict[str, Any] = {"bias": False, "init": nn.init.zeros}  # The file fills them.
        self.attention_norm = nn.RMSNorm(size, eps=config["rms_norm_eps"])
        self.attention = nn.MultiHeadAttention(
            size,
            config["num_attention_heads"],
            kv_heads=config["num_key_value_heads"],
            rotary_base=config["rope_theta"],
            **blank,
        )
        self.mlp_norm = nn.RMSNorm(size, eps=config["rms_norm_eps"])
        self.gate = nn.Dense(size, hidden, nn.silu, **blank)
        self.expand = nn.Dense(size, hidden, **blank)
        self.contract = nn.Dense(hidden, size, **blank)

    def __call__(self, x: Array, cache: Any) -> tuple[Array, Any]:
        y, cache = self.attention(
            self.attention_norm(x), causal=True, cache=cache, return_cache=True
        )
        x = x + y
        y = self.mlp_norm(x)
        return x + self.contract(self.gate(y) * self.expand(y)), cache


class Llama(nn.Module):
    """From token ids ``(batch, time)`` to logits for the next, ``(batch, time, vocabulary)``."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.tokens = nn.Embedding(config["vocab_size"], config["hidden_size"], init=nn.init.zeros)
        self.blocks = [Block(config) for _ in range(config["num_hidden_layers"])]
        self.norm = nn.RMSNorm(config["hidden_size"], eps=config["rms_norm_eps"])

    def features(self, ids: Array, caches: Any = None) -> tuple[Array, list[Any]]:
        """Also give each block's cache. Pass those back with the tokens that follow."""
        x, grown = self.tokens(ids), []
        for block, cache in zip(self.blocks, caches or [None] * len(self.blocks), strict=True):
            x, cache = block(x, cache)
            grown.append(cache)
        return self.norm(x), grown

    def __call__(self, ids: Array) -> Array:
        return self.tokens.attend(self.features(ids)[0])


class LoRA(nn.Module):
    """A `Dense` layer plus a correction of low rank, which starts at zero."""

    def __init__(self, base: nn.Dense, rank: int, rng: np.random.Generator) -> None:
        in_features, out_features = base.weight.shape
        self.base = base
        self.correction = nn.Chain(
            nn.Dense(in_features, rank, bias=False, rng=rng),
            nn.Dense(rank, out_features, bias=False, init=nn.init.zeros),
        )

    def __call__(self, x: Array) -> Array:
        return self.base(x) + self.correction(x)


def pretrained() -> Llama:
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    weights = hf_hub_download(REPOSITORY, "model.safetensors")
    return train.load_pytorch(weights, Llama(config), names=NAMES)


def load_tokeniser() -> Any:
    tokeniser = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    return tokeniser.compile() if hasattr(tokeniser, "compile") else tokeniser  # From version 1.


def adapt(model: Llama, rank: int, optimiser: Any, rng: np.random.Generator) -> optimisers.State:
    """Give each block's queries and values a correction, and a state that trains only those."""
    for block in model.blocks:
        attention: Any = block.attention
        attention.query = LoRA(attention.query, rank, rng)
        attention.value = LoRA(attention.value, rank, rng)
    state = optimisers.freeze(optimisers.setup(optimiser, model))
    return optimisers.thaw(state, "**.correction")


def prompt(tokeniser: Any, question: str) -> list[int]:
    """Put a question in the form of the chats that the model was trained on."""
    turns = [f"system\n{SYSTEM}<|im_end|>\n", f"user\n{question}<|im_end|>\n", "assistant\n"]
    return list(tokeniser.encode("".join(f"<|im_start|>{turn}" for turn in turns)).ids)


def padded(samples: list[tuple[list[int], list[int]]]) -> tuple[Array, Array]:
    """Give a batch's inputs and, one place on, its targets. Only the answers are scored."""
    longest = max(len(question) + len(answer) for question, answer in samples)
    inputs = np.full((len(samples), longest), END_OF_TURN)
    targets = np.full_like(inputs, UNSCORED)
    for at, (question, answer) in enumerate(samples):
        end = len(question) + len(answer)
        inputs[at, :end] = question + answer
        targets[at, len(question) - 1 : end] = [*answer, END_OF_TURN]
    return inputs, targets


def loss(model: Llama, inputs: Array, targets: Array) -> Array:
    return nn.losses.logit_cross_entropy(model(inputs), targets, ignore_label=UNSCORED)


def continuation(model: Llama, ids: list[int], most: int) -> Iterator[int]:
    """Yield the likeliest tokens. With the caches, each costs a pass over one token only."""
    caches = None
    for _ in range(most):
        features, caches = model.features(np.array([ids]), caches)
        token = int(np.argmax(model.tokens.attend(features[0, -1])))
        if token == END_OF_TURN:
            return
        yield token
        ids = [token]


def answer(model: Llama, tokeniser: Any, question: str) -> str:
    return str(tokeniser.decode(list(continuation(model, prompt(tokeniser, question), 30))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question", nargs="?", default="What is plait?")
    question = parser.parse_args().question

    model, tokeniser, rng = pretrained(), load_tokeniser(), np.random.default_rng(0)
    print("Before:", answer(model, tokeniser, question))
    samples = [(prompt(tokeniser, q), list(tokeniser.encode(a).ids)) for q, a in LESSONS.items()]
    batches = train.DataLoader(samples, 2, shuffle=True, rng=rng, collate=padded)
    train.fit(loss, model, batches, adapt(model, 8, optimisers.AdamW(3e-3), rng), epochs=10)
    print("After: ", answer(model, tokeniser, question))


if __name__ == "__main__":
    main()
