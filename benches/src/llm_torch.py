"""A Llama model with random weights, compiled and in CUDA graphs: `llm_torch.py CONFIG PROMPT ADDED`.

For each line of its input, "prefill" or "decode", it does that and answers with the seconds.
"""

import json
import sys
import time
from collections.abc import Callable

import torch
from torch.nn import functional

CONFIG = json.loads(sys.argv[1])
PROMPT, ADDED = map(int, sys.argv[2:])
HIDDEN, INNER = CONFIG["hidden_size"], CONFIG["intermediate_size"]
HEADS, KV_HEADS = CONFIG["num_attention_heads"], CONFIG["num_key_value_heads"]
HEAD, CAPACITY = HIDDEN // HEADS, PROMPT + 1 + ADDED

torch.set_default_device("cuda")
torch.set_grad_enabled(False)


def weights(*shape: int) -> torch.Tensor:
    values = torch.ones(shape) if len(shape) == 1 else (torch.rand(shape) - 0.5) / 16
    return values.bfloat16()


EMBEDDING, NORM = weights(CONFIG["vocab_size"], HIDDEN), weights(HIDDEN)
QKV = [HEADS * HEAD, KV_HEADS * HEAD, KV_HEADS * HEAD]
SHAPES = [
    [HIDDEN],
    [sum(QKV), HIDDEN],
    [HIDDEN, HIDDEN],
    [HIDDEN],
    [2 * INNER, HIDDEN],
    [HIDDEN, INNER],
]
LAYERS = [[weights(*shape) for shape in SHAPES] for _ in range(CONFIG["num_hidden_layers"])]
CACHE = [[weights(1, KV_HEADS, CAPACITY, HEAD) for _ in "kv"] for _ in LAYERS]
ANGLES = torch.outer(
    torch.arange(CAPACITY), CONFIG["rope_theta"] ** -(torch.arange(0, HEAD, 2) / HEAD)
)
COS, SIN = ANGLES.cos(), ANGLES.sin()


def normalize(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, (HIDDEN,), weight, CONFIG["rms_norm_eps"])


def rotate(x: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    (a, b), cos, sin = x.chunk(2, dim=-1), COS[positions], SIN[positions]
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1).bfloat16()


def forward(tokens: torch.Tensor, positions: torch.Tensor, is_plain: bool) -> torch.Tensor:
    x, rows = EMBEDDING[tokens], len(tokens)
    mask = (torch.arange(CAPACITY) <= positions[:, None])[None, None]
    for (first_norm, qkv, out, second_norm, gate_up, down), (keys, values) in zip(LAYERS, CACHE):
        projected = functional.linear(normalize(x, first_norm), qkv).split(QKV, dim=-1)
        q, k, v = (part.view(1, rows, -1, HEAD).transpose(1, 2) for part in projected)
        q, k = rotate(q, positions), rotate(k, positions)
        keys[:, :, positions], values[:, :, positions] = k, v
        if rows > 1:
            found = functional.scaled_dot_product_attention(
                q, k, v, is_causal=True, enable_gqa=True
            )
            found = found.transpose(1, 2)
        else:
            # A group of heads is taken as rows, so that no kernel has to repeat the cache.
            grouped = q.view(1, KV_HEADS, -1, HEAD)
            if is_plain:
                scores = (grouped @ keys.mT / HEAD**0.5).masked_fill(~mask, -torch.inf)
                found = scores.softmax(dim=-1) @ values
            else:
                found = functional.scaled_dot_product_attention(grouped, keys, values, mask)
        x = x + functional.linear(found.reshape(rows, HIDDEN), out)
        gate, up = functional.linear(normalize(x, second_norm), gate_up).chunk(2, dim=-1)
        x = x + functional.linear(functional.silu(gate) * up, down)
    return functional.linear(normalize(x[-1:], NORM), EMBEDDING).argmax(dim=-1)


def capture(rows: int, is_plain: bool = False) -> Callable[[int, int], int]:
    """Returns what runs `rows` tokens from a first token and position on, and gives the next."""
    compiled = torch.compile(forward, dynamic=False, fullgraph=True)
    tokens, positions = torch.arange(rows), torch.arange(rows)
    compiled(tokens, positions, is_plain)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        best = compiled(tokens, positions, is_plain)

    def replay(token: int, position: int) -> int:
        tokens[:1].fill_(token)
        positions[:1].fill_(position)
        graph.replay()
        return int(best.item())

    return replay


def seconds(step: Callable[[int, int], int], positions: range) -> float:
    start, token = time.perf_counter(), 0
    for position in positions:
        token = step(token, position)
    return time.perf_counter() - start


def main() -> None:
    # With so few rows, attention that the compiler writes may beat the library's kernel.
    prefill, decoders = capture(PROMPT), [capture(1), capture(1, is_plain=True)]
    for line in sys.stdin:
        taken = seconds(prefill, range(1))
        if line.strip() == "decode":
            taken = min(seconds(decode, range(PROMPT + 1, CAPACITY)) for decode in decoders)
        print(taken, flush=True)


if __name__ == "__main__":
    main()
