"""Fine-tuning SmolLM2-135M with LoRA, beside ``transformers``. The model is downloaded."""

import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .harness import format_time, in_own_process, peak_bytes, print_table

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "lora.py"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHAPES = (1, 64), (4, 128)
RANK, RATE, STEPS, GENERATED = 8, 1e-4, 6, 32

Side = tuple[Callable[[], Any], Callable[[], Any], Callable[[], Any]]
"""What gives the logits, what generates, and what takes a training step."""


def _plait(inputs: Any, targets: Any) -> Side:
    from plait import optimisers, train

    example = runpy.run_path(str(EXAMPLE))
    model = example["pretrained"]()
    state = example["adapt"](model, RANK, optimisers.AdamW(RATE), np.random.default_rng(0))
    gradient = train.value_and_grad(example["loss"], state)
    return (
        lambda: model(inputs[:1, :16]),
        lambda: list(example["continuation"](model, inputs[0].tolist(), GENERATED)),
        lambda: optimisers.step(state, model, gradient(model, inputs, targets)[1]),
    )


def _torch(*arrays: Any) -> Side:
    import torch
    from transformers import LlamaForCausalLM

    inputs, targets = map(torch.from_numpy, arrays)
    model = LlamaForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32).requires_grad_(False)
    parameters = []
    for block in model.model.layers:
        for base in block.self_attn.q_proj, block.self_attn.v_proj:
            down = torch.nn.Linear(base.in_features, RANK, bias=False)
            up = torch.nn.Linear(RANK, base.out_features, bias=False)
            torch.nn.init.zeros_(up.weight)
            base.register_forward_hook(lambda _, x, y, down=down, up=up: y + up(down(*x)))
            parameters += [down.weight, up.weight]
    optimiser = torch.optim.AdamW(parameters, RATE)

    def logits() -> Any:
        with torch.no_grad():
            return model(inputs[:1, :16]).logits.numpy()

    def generate() -> Any:
        ids = model.generate(inputs[:1], max_new_tokens=GENERATED, do_sample=False)
        return ids[0, inputs.shape[1] :].tolist()

    def step() -> None:
        flat = model(inputs, use_cache=False).logits.flatten(0, 1)
        loss = torch.nn.functional.cross_entropy(flat, targets.flatten())
        del flat
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return logits, generate, step


def _timed(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _measure(side: str, shape: tuple[int, int]) -> tuple[Any, list[int], list[str]]:
    ids = np.random.default_rng(0).integers(100, 40_000, (shape[0], shape[1] + 1))
    logits, generate, step = {"torch": _torch, "plait": _plait}[side](ids[:, :-1], ids[:, 1:])
    first, tokens = logits(), generate()
    each_token = _timed(generate) / len(tokens)
    each_step = statistics.median(_timed(step) for _ in range(STEPS))
    peak = peak_bytes()
    return first, tokens, [format_time(each_step), f"{peak / 1e9:.2f} GB", format_time(each_token)]


def show() -> None:
    rows = []
    for shape in SHAPES:
        expected, their_tokens, theirs = in_own_process(_measure, "torch", shape)
        found, our_tokens, ours = in_own_process(_measure, "plait", shape)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)
        np.testing.assert_equal(our_tokens, their_tokens)
        batch = f"{shape[0]} x {shape[1]}"
        rows += [[batch, "torch", *theirs], [batch, "plait", *ours]]
    print_table(["tokens", "side", "a step", "peak memory", "a generated token"], rows)
    print(f"The logits differ by {np.abs(found - expected).max():.1g}, and the texts are the same.")
