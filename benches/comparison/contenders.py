"""Who takes part, and the settings that each is tried with."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

import torch

from . import feeds
from .feeds import Epochs, Job

CORES = len(os.sched_getaffinity(0))
WORKERS = min(CORES, 8)
OURS, SELECT, TAKE, INDEXED = "bunchline", "index_select", "numpy.take", "x_gpu[perm]"
BY_ROW, BY_BUNCH, TENSORDICT, GRAIN = "DataLoader", "DataLoader by bunch", "tensordict", "Grain"
SHUFFLED = "shuffled copy"
PEERS = [INDEXED, SHUFFLED, SELECT, TAKE, TENSORDICT, BY_BUNCH, BY_ROW, GRAIN]
MISSING = [name for name in (TENSORDICT, GRAIN) if importlib.util.find_spec(name.lower()) is None]


@dataclass(frozen=True)
class Contender:
    name: str
    setting: str
    feed: Callable[[Job], Epochs]
    # PyTorch's, which the consumer uses too.
    threads: int = 1
    workers: int = 0

    @contextmanager
    def epochs(self, job: Job) -> Iterator[Epochs]:
        torch.set_num_threads(self.threads)
        with closing(self.feed(job)) as epochs:
            yield epochs


RESIDENT = Contender(OURS, "resident", partial(feeds.bunchline, share=1))
STREAMING = Contender(OURS, "a cache of 10%", partial(feeds.bunchline, share=0.1))
DIRECT = Contender(OURS, "a cache of 10%, direct", partial(feeds.bunchline, share=0.1, direct=True))
COMPRESSED = Contender(OURS, "zstd, a cache of 10%", partial(feeds.bunchline, packed=True, share=0.1))


def peers(device: str) -> list[Contender]:
    def by_threads(name: str, feed: Callable[[Job], Epochs]) -> list[Contender]:
        return [Contender(name, f"{threads} thread(s)", feed, threads) for threads in sorted({1, CORES})]

    def by_workers(name: str, feed: Callable[..., Epochs]) -> list[Contender]:
        return [Contender(name, f"{n} workers", partial(feed, workers=n), workers=n) for n in (0, WORKERS)]

    found = by_workers(BY_BUNCH, partial(feeds.dataloader, by_bunch=True)) + by_workers(BY_ROW, feeds.dataloader)
    if device != "cpu":
        found.append(Contender(SHUFFLED, "on the GPU", feeds.shuffled_copy))
        ways = {"x[rows]": False, "index_select": True}
        return [Contender(INDEXED, way, partial(feeds.indexed, select=select)) for way, select in ways.items()] + found
    found += [*by_threads(SELECT, feeds.index_select), Contender(TAKE, "1 thread", feeds.numpy_take)]
    found += by_threads(SHUFFLED, feeds.shuffled_copy)
    found += by_threads(TENSORDICT, feeds.tensordict) + by_workers(GRAIN, feeds.grain)
    return [contender for contender in found if contender.name not in MISSING]
