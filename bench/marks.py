"""Workloads for the sidecar's benchmark.

marks.py train SECONDS   ten steps a second, each with four spans
marks.py cost            prints the microseconds that a span and an empty `with` take
"""

from __future__ import annotations

import contextlib
import json
import statistics
import sys
import time
from typing import Any, Callable

import gpu_native

_Span = Callable[[str], Any]


def train(seconds: float) -> None:
    for _ in range(round(seconds * 10)):
        for name in ("load", "forward", "backward", "optimizer"):
            with gpu_native.span(name):
                time.sleep(0.025)
        gpu_native.step()


def span_microseconds(span: _Span, count: int, work_seconds: float) -> float:
    """The mean of a run. The work is a busy wait, as a training loop keeps its core."""
    total = 0
    for _ in range(count):
        before = time.perf_counter_ns()
        with span("forward"):
            pass
        total += time.perf_counter_ns() - before
        until = time.perf_counter() + work_seconds
        while time.perf_counter() < until:
            pass
    time.sleep(0.1)
    return total / count / 1e3


def cost(count: int, work_seconds: float) -> dict[str, float]:
    peers: dict[str, _Span] = {"span": gpu_native.span, "empty": contextlib.nullcontext}
    return {
        name: statistics.median(span_microseconds(span, count, work_seconds) for _ in range(15))
        for name, span in peers.items()
    }


if sys.argv[1] == "train":
    train(float(sys.argv[2]))
else:
    print(json.dumps([cost(3, 0.02), cost(2000, 0), cost(200, 0.002)]))
