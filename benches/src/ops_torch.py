"""Times one case of the ops benchmarks in PyTorch: `ops_torch.py CASE TYPE`.

It compiles, prints "ready", and waits for a line, so that many cases can compile at once and then
run one at a time. It then prints the seconds of one call, eager and compiled.
"""

import statistics
import sys
from collections.abc import Callable

import torch

# As in ops.rs.
SIDE = 8192
SETS = 4
CALLS = 12
ROUNDS = 9

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "u8": torch.uint8}
CASES: dict[str, tuple[Callable[..., torch.Tensor], list[tuple[int, ...]]]] = {
    "copy": (lambda x: x.clone(), [(SIDE, SIDE)]),
    "transposed": (lambda x: x.t().contiguous(), [(SIDE, SIDE)]),
    "row_broadcast": (lambda x, row: x + row, [(SIDE, SIDE), (SIDE,)]),
    "fused": (lambda a, b, c: torch.nn.functional.gelu(a * b + c), [(SIDE, SIDE)] * 3),
}


def capture(
    function: Callable[..., torch.Tensor], sets: list[list[torch.Tensor]]
) -> torch.cuda.CUDAGraph:
    """A graph leaves out PyTorch's cost on the host."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # Outputs that are kept cannot share memory, and so do not stay in the cache.
        outputs = [function(*sets[call % SETS]) for call in range(CALLS)]
    del outputs
    return graph


def seconds_per_call(graph: torch.cuda.CUDAGraph) -> float:
    samples = []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / 1e3 / CALLS)
    return float(statistics.median(samples))


def main() -> None:
    function, shapes = CASES[sys.argv[1]]
    dtype = TYPES[sys.argv[2]]

    def inputs() -> list[torch.Tensor]:
        scale, shift = (4, -2) if dtype.is_floating_point else (256, 0)
        return [(torch.rand(shape, device="cuda") * scale + shift).to(dtype) for shape in shapes]

    compiled = torch.compile(function, dynamic=False)
    compiled(*inputs())
    torch.cuda.synchronize()
    print("ready", flush=True)
    if sys.stdin.readline():
        sets = [inputs() for _ in range(SETS)]
        print(
            *(seconds_per_call(capture(each, sets)) for each in (function, compiled)),
            flush=True,
        )


if __name__ == "__main__":
    main()
