"""A Llama model with random weights, compiled and in CUDA graphs: `llm_torch.py CONFIG PROMPT ADDED`.

For each line of its input, "prefill" or "decode", it does that and answers with the seconds.

All layers share one compiled function, which spares minutes of compiling. It leaves its additions to
the residual for the next layer's norm, where compiling the whole model would fuse them too.
"""

import json
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch._inductor import config as inductor
from torch.nn import functional

CONFIG = json.loads(sys.argv[1])
PROMPT, ADDED = map(int, sys.argv[2:])
HIDDEN, INNER = CONFIG["hidden_size"], CONFIG["intermediate_size"]
HEADS, KV_HEADS = CONFIG["num_attention_heads"], CONFIG["num_key_value_heads"]
HEAD, CAPACITY = HIDDEN // HEADS, PROMPT + 1 + ADDED
QKV = [HEADS * HEAD, KV_HEADS * HEAD, KV_HEADS * HEAD]
SHAPES = [
    [HIDDEN],
    [sum(QKV), HIDDEN],
    [HIDDEN, HIDDEN],
    [HIDDEN],
    [2 * INNER, HIDDEN],
    [HIDDEN, INNER],
]
DEVICE = "cuda"

torch.set_grad_enabled(False)
compiled = torch.compile(dynamic=False, fullgraph=True)


def weights(*shape: int) -> Tensor:
    values = torch.ones(shape) if len(shape) == 1 else (torch.rand(shape) - 0.5) / 16
    return values.bfloat16()


# The compiler cannot trace through a default device, so only this has one.
with torch.device(DEVICE):
    EMBEDDING, NORM = weights(CONFIG["vocab_size"], HIDDEN), weights(HIDDEN)
    LAYERS = [[weights(*shape) for shape in SHAPES] for _ in range(CONFIG["num_hidden_layers"])]
    CACHE = [[weights(1, KV_HEADS, CAPACITY, HEAD) for _ in "kv"] for _ in LAYERS]
    ANGLES = torch.outer(
        torch.arange(CAPACITY), CONFIG["rope_theta"] ** -(torch.arange(0, HEAD, 2) / HEAD)
    )
    COS, SIN = ANGLES.cos(), ANGLES.sin()


def normalize(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, (HIDDEN,), weight, CONFIG["rms_norm_eps"])


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, dim=-1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).bfloat16()


@compiled
def begin(tokens: Tensor, positions: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Returns the terms of the first residual, and what every layer needs to know of the positions."""
    x = EMBEDDING[tokens]
    is_seen = torch.arange(CAPACITY, device=DEVICE) <= positions[-1:]
    mask = torch.where(is_seen, 0, -torch.inf).bfloat16().view(1, 1, 1, -1)
    return [x, torch.zeros_like(x), torch.zeros_like(x)], [COS[positions], SIN[positions], mask]


@compiled
def layer(
    terms: list[Tensor], own: list[Tensor], positions: Tensor, places: list[Tensor]
) -> list[Tensor]:
    first_norm, qkv, out, second_norm, gate_up, down, keys, values = own
    x, rows, (cos, sin, mask) = terms[0] + terms[1] + terms[2], len(positions), places
    projected = functional.linear(normalize(x, first_norm), qkv).split(QKV, dim=-1)
    q, k, v = (part.view(1, rows, -1, HEAD).transpose(1, 2) for part in projected)
    q, k = rotate(q, cos, sin), rotate(k, cos, sin)
    keys[:, :, positions], values[:, :, positions] = k, v
    if rows > 1:
        found = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        found = found.transpose(1, 2)
    else:
        # For one query, the library's kernel takes twice as long as those that the compiler writes.
        grouped = q.view(1, KV_HEADS, -1, HEAD)
        scores = (grouped[..., None, :].float() * keys[:, :, None]).sum(dim=-1)
        shares = ((scores + mask) / HEAD**0.5).softmax(dim=-1)
        found = (shares[..., None] * values[:, :, None]).sum(dim=-2).bfloat16()
    attended = functional.linear(found.reshape(rows, HIDDEN), out)
    gate, up = functional.linear(normalize(x + attended, second_norm), gate_up).chunk(2, dim=-1)
    return [x, attended, functional.linear(functional.silu(gate) * up, down)]


@compiled
def end(terms: list[Tensor]) -> Tensor:
    x = terms[0][-1:] + terms[1][-1:] + terms[2][-1:]
    return functional.linear(normalize(x, NORM), EMBEDDING).argmax(dim=-1)


def capture(rows: int) -> Callable[[range], float]:
    """Returns what times a pass of `rows` tokens at each of some positions, and waits for each."""
    tokens, positions = torch.arange(rows, device=DEVICE), torch.arange(rows, device=DEVICE)

    def forward() -> Tensor:
        terms, places = begin(tokens, positions)
        for own, cache in zip(LAYERS, CACHE):
            terms = layer(terms, own + cache, positions, places)
        best = end(terms)
        if rows == 1:
            tokens.copy_(best)
        return best

    forward()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        best = forward()

    def seconds(firsts: range) -> float:
        # This also keeps `tokens` alive, which the graph reads and does not own.
        torch.arange(rows, out=tokens)
        torch.cuda.synchronize()
        start = time.perf_counter()
        for first in firsts:
            positions[:1].fill_(first)
            graph.replay()
            best.item()
        return time.perf_counter() - start

    return seconds


def main() -> None:
    prefill = capture(PROMPT)
    # This has it write and tune its own kernels for products of one row, which saves a fifth.
    inductor.coordinate_descent_tuning = True
    decode = capture(1)
    for line in sys.stdin:
        taken = prefill(range(1))
        if line.strip() == "decode":
            taken = decode(range(PROMPT + 1, CAPACITY))
        print(taken, flush=True)


if __name__ == "__main__":
    main()
