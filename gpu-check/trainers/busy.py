"""The default settings on a card that others use too. These need a GPU."""

import time

import numpy as np
import torch

import bunchline as bl

from .rig import WIDTH, Rig, passed


def perceptron() -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(WIDTH, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10)).cuda()


def graphs(rig: Rig) -> None:
    """PyTorch's recipe: warm up, capture a step while the loader is alive, then copy and replay."""
    for cache in [None, rig.scaled(1 << 30)] * 3:
        model, graph = perceptron().half(), torch.cuda.CUDAGraph()
        epoch = iter(bl.Loader(rig.activations(4), rig.scaled(4096), cache=cache))
        for _ in range(100):
            static = next(epoch).clone()
            model(static)
        with torch.cuda.graph(graph):
            for _ in range(50):
                model(static)
        for batch in epoch:
            static.copy_(batch)
            graph.replay()
        torch.cuda.synchronize()
    passed("6 graphs are captured while a loader runs")


def slow_capture(rig: Rig) -> None:
    """A capture is under way when a fill arrives, as with a slow disk."""
    path = rig.folder / "slow.bpk"
    bl.pack({"x": np.random.default_rng(0).integers(0, 9, (rig.scaled(2**20), 1024), np.uint8)}, path, compress="zstd")
    loader = bl.Loader(path, rig.scaled(4096), cache=rig.scaled(256 << 20), threads=1)
    for x in loader:
        static = x.clone()
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            static.add_(1)
            time.sleep(0.01)
    passed(f"{len(loader)} slow captures while fills arrive")


def compiled(rig: Rig) -> None:
    model = perceptron()
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    for cache in (None, rig.scaled(1 << 30)):
        torch.compiler.reset()
        step = torch.compile(lambda x: model(x.float()).square().mean(), mode="reduce-overhead")
        for x in bl.Loader(rig.activations(4), rig.scaled(4096), cache=cache):
            optimiser.zero_grad()
            step(x).backward()
            optimiser.step()
    passed('`torch.compile(mode="reduce-overhead")` trains, resident and streamed')


def crowded(rig: Rig) -> None:
    model = torch.empty(torch.cuda.mem_get_info()[0] - rig.scaled(3 << 30), dtype=torch.uint8, device="cuda")
    next(iter(bl.Loader(rig.activations(4), 256)))
    passed(f"the default budget beside a model of {len(model) >> 30} GiB")
