"""The default settings on a card that others use too. A rehearsal has no graphs, and runs their steps as they come."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch

import bunchline as bl

from .rig import WIDTH, Rig, drain, passed


def perceptron(rig: Rig) -> torch.nn.Module:
    hidden = rig.scaled(512)
    layers = torch.nn.Linear(WIDTH, hidden), torch.nn.ReLU(), torch.nn.Linear(hidden, 10)
    return torch.nn.Sequential(*layers).to(rig.device)


def captured(rig: Rig, step: Callable[[], object]) -> Callable[[], object]:
    """Captures `step` as a graph, and gives what replays it. A capture that was broken raises."""
    if rig.device == "cpu":
        step()
        return step
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], object] = graph.replay
    return replay


def add_one(static: torch.Tensor, meanwhile: Callable[[], object]) -> None:
    static.add_(1)
    meanwhile()


def graphs(rig: Rig) -> None:
    """PyTorch's recipe: warm up, capture a step while the loader is alive, then copy and replay."""
    for cache in [None, rig.scaled(1 << 30)] * 3:
        model = perceptron(rig).half()
        epoch = iter(bl.Loader(rig.activations(4), rig.scaled(4096), cache=cache, device=rig.device))
        for _ in range(100):
            static = next(epoch).clone()
            model(static)
        replay = captured(rig, partial(model, static))
        for batch in epoch:
            static.copy_(batch)
            replay()
        rig.synchronize()
    passed("6 graphs are captured while a loader runs")


def slow_capture(rig: Rig) -> None:
    """A capture is under way when a fill arrives, as with a slow disk."""
    path = rig.folder / "slow.bpk"
    bl.pack({"x": np.random.default_rng(0).integers(0, 9, (rig.scaled(2**20), 1024), np.uint8)}, path, compress="zstd")
    loader = bl.Loader(path, rig.scaled(16384), cache=rig.scaled(256 << 20), threads=1, device=rig.device)
    for x in loader:
        captured(rig, partial(add_one, x.clone(), partial(time.sleep, 0.01)))
    passed(f"{len(loader)} slow captures while fills arrive")


def whole_life(rig: Rig) -> None:
    """The cases above may miss the moment. Here every call that a loader makes falls within one capture."""
    path, static = rig.activations(4), torch.zeros(1, device=rig.device)

    def live() -> None:
        drain(bl.Loader(path, rig.scaled(4096), cache=rig.scaled(1 << 30), device=rig.device))

    with ThreadPoolExecutor(1) as other:
        captured(rig, partial(add_one, static, lambda: other.submit(live).result()))()
    rig.synchronize()
    passed("a loader is made, read and dropped during another thread's capture")


def compiled(rig: Rig) -> None:
    model = perceptron(rig)
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    # A rehearsal would spend minutes in the C++ compiler.
    how: dict[str, Any] = {"backend": "eager"} if rig.device == "cpu" else {"mode": "reduce-overhead"}
    for cache in (None, rig.scaled(1 << 30)):
        torch.compiler.reset()
        step = torch.compile(lambda x: model(x.float()).square().mean(), **how)
        for x in bl.Loader(rig.activations(4), rig.scaled(4096), cache=cache, device=rig.device):
            optimiser.zero_grad()
            step(x).backward()
            optimiser.step()
    rig.synchronize()
    passed(f"`torch.compile` with {how} trains, resident and streamed")


def crowded(rig: Rig) -> None:
    """4 GiB of rows beside a model that leaves 3 GiB. A rehearsal has room for them."""
    on_gpu = rig.device != "cpu"
    model = torch.empty(torch.cuda.mem_get_info()[0] - (3 << 30) if on_gpu else 0, dtype=torch.uint8, device=rig.device)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        drain(bl.Loader(rig.activations(4), 256, device=rig.device))
    said = [str(it.message) for it in caught]
    if sum("set cache_rows to" in message for message in said) != on_gpu:
        raise RuntimeError(f"a smaller cache should warn once with its size, but the warnings are {said}")
    passed(f"an epoch with the default budget beside a model of {len(model) >> 30} GiB")
