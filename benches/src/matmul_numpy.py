"""Times products of f32 in numpy.

Each line of its input has the rows of `a`, the side of `b`, 1 if `b` is transposed, and a number of
calls. It answers with their seconds.
"""

import sys
import time

import numpy as np

# OpenBLAS's threads spin for a while after a call, which would take cores from whoever is timed next.
SPIN_SECONDS = 0.2


def seconds(rows: int, side: int, is_transposed: int, calls: int) -> float:
    a, b = ((np.arange(n * side, dtype=np.float32) % 5).reshape(n, side) for n in (rows, side))
    b = b.T if is_transposed else b
    c = a @ b
    start = time.perf_counter()
    for _ in range(calls):
        np.matmul(a, b, out=c)
    return time.perf_counter() - start


for line in sys.stdin:
    taken = seconds(*map(int, line.split()))
    time.sleep(SPIN_SECONDS)
    print(taken, flush=True)
