"""Generate text with the pretrained DistilGPT2, then fine-tune it on a few sentences.

pip install huggingface_hub "tokenizers>=1"
python docs/examples/gpt2.py [PROMPT]
"""

import argparse
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from plait import nn, optimisers, train

Array = Any
REPOSITORY = "distilbert/distilgpt2"
END_OF_TEXT = 50256
PADDING = -100

NAMES = {
    "transformer.wte": "tokens",
    "transformer.wpe": "positions",
    "transformer.h.*.ln_1": "blocks.*.attention_norm",
    "transformer.h.*.attn.c_attn": "blocks.*.attention.in_proj",
    "transformer.h.*.attn.c_proj": "blocks.*.attention.output",
    "transformer.h.*.ln_2": "blocks.*.mlp_norm",
    "transformer.h.*.mlp.c_fc": "blocks.*.expand",
    "transformer.h.*.mlp.c_proj": "blocks.*.contract",
    "transformer.ln_f": "norm",
}

SENTENCES = [
    "A plait is three strands of NumPy, crossed until they hold a gradient.",
    "Gradients flow backwards, one strand at a time.",
]


class GPT2(nn.Module):
    """From token ids ``(batch, time)`` to logits for the next, ``(batch, time, vocabulary)``."""

    def __init__(
        self,
        vocabulary: int = 50257,
        context: int = 1024,
        size: int = 768,
        heads: int = 12,
        depth: int = 6,
        *,
        rng: Any = None,
    ) -> None:
        rng = np.random.default_rng(rng)
        self.tokens = nn.Embedding(vocabulary, size, init=small_normal, rng=rng)
        self.positions = nn.Embedding(context, size, init=small_normal, rng=rng)
        settings: dict[str, Any] = {"causal": True, "activation": nn.gelu_tanh, "rng": rng}
        self.blocks = nn.Chain(
            *[nn.TransformerBlock(size, heads, 4 * size, **settings) for _ in range(depth)]
        )
        self.norm = nn.LayerNorm(size)

    def features(self, ids: Array) -> Array:
        x = self.tokens(ids) + self.positions(np.arange(ids.shape[1]))
        return self.norm(self.blocks(x))

    def __call__(self, ids: Array) -> Array:
        return self.tokens.attend(self.features(ids))  # The output layer is the embedding itself.


def small_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return 0.02 * rng.standard_normal(shape, np.float32)


def pretrained() -> tuple[GPT2, Tokenizer]:
    """Download the weights and the tokeniser, and give the loaded model and the tokeniser."""
    model = train.load_pytorch(
        hf_hub_download(REPOSITORY, "model.safetensors"),
        GPT2(),
        names=NAMES,
        ignore=["transformer.h.*.attn.bias"],  # Not a bias, but the causal mask.
        transposed=["transformer.h.*.attn", "transformer.h.*.mlp"],
    )
    return model, Tokenizer.from_pretrained(REPOSITORY).compile()


def generate(
    model: GPT2, tokeniser: Tokenizer, prompt: str, length: int, *, rng: Any = None, top: int = 20
) -> str:
    """Continue a prompt with the likeliest tokens, or given ``rng``, draws from the ``top`` few."""
    ids = list(tokeniser.encode(prompt).ids) or [END_OF_TEXT]
    for _ in range(length):
        recent = np.array([ids[-len(model.positions.weight) :]])
        logits = model.tokens.attend(model.features(recent)[0, -1])
        if rng is None:
            token = np.argmax(logits)
        else:
            likeliest = np.argpartition(logits, -top)[-top:]
            token = rng.choice(likeliest, p=nn.softmax(logits[likeliest]))
        if token == END_OF_TEXT:
            break
        ids.append(int(token))
    return str(tokeniser.decode(ids))


def encode(tokeniser: Tokenizer, sentences: list[str]) -> tuple[Array, Array]:
    """Give the inputs and, one place on, the targets. Both are ``(sentences, longest)``."""
    rows = [tokeniser.encode(sentence).ids for sentence in sentences]
    inputs = np.full((len(rows), max(map(len, rows))), END_OF_TEXT)
    targets = np.full_like(inputs, PADDING)
    for at, row in enumerate(rows):
        inputs[at, : len(row)] = row
        targets[at, : len(row)] = [*row[1:], END_OF_TEXT]
    return inputs, targets


def loss(model: GPT2, inputs: Array, targets: Array) -> Array:
    return nn.losses.logit_cross_entropy(model(inputs), targets, ignore_label=PADDING)


def fine_tune(
    model: GPT2, tokeniser: Tokenizer, sentences: list[str], *, epochs: int, **options: Any
) -> train.History:
    """Train every parameter. The tied embedding gets the sum of the gradients of its two uses."""
    batches = train.DataLoader(encode(tokeniser, sentences), 8)
    return train.fit(loss, model, batches, optimisers.AdamW(1e-4), epochs=epochs, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="A plait is")
    prompt = parser.parse_args().prompt

    model, tokeniser = pretrained()
    print("Before:", generate(model, tokeniser, prompt, 20, rng=np.random.default_rng(0)))
    fine_tune(model, tokeniser, SENTENCES, epochs=10)
    print("After: ", generate(model, tokeniser, prompt, 20))


if __name__ == "__main__":
    main()
