"""Answers the requests of pytorch.rs on a GPU: `pytorch.py FOLDER`.

Each line of FOLDER/requests is `NUMBER FUNCTION TYPE..`, with a type for each input and then the
output's. The inputs are the files `NUMBER.0`, `NUMBER.1`, and the answer goes to `NUMBER.out`.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn import functional

TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
}

# The functions that PyTorch does not have under simt's name.
FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "copy": torch.clone,
    "recip": torch.reciprocal,
    "sqr": torch.square,
    "normcdf": torch.special.ndtr,
    "elu": functional.elu,
    "silu": functional.silu,
    "gelu_erf": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "min": torch.amin,
    "max": torch.amax,
}


def main() -> None:
    folder = Path(sys.argv[1])
    for request in (folder / "requests").read_text().splitlines():
        number, name, *types, output_type = request.split()
        files = [bytearray((folder / f"{number}.{i}").read_bytes()) for i in range(len(types))]
        inputs = [torch.frombuffer(file, dtype=TYPES[t]).cuda() for file, t in zip(files, types)]
        # It has no 16-bit ndtr that rounds only once.
        if name == "normcdf":
            inputs = [x.double() for x in inputs]
        function = FUNCTIONS.get(name) or getattr(torch, name)
        answer = function(*inputs).to(TYPES[output_type]).reshape(-1).view(torch.uint8)
        (folder / f"{number}.out").write_bytes(answer.cpu().numpy().tobytes())


if __name__ == "__main__":
    main()
