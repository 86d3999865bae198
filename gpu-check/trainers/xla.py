"""JAX, with its default pool of memory."""

import statistics
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import bunchline as bl

from .rig import WIDTH, Rig, passed, report

wait_for: Callable[[Any], Any] = jax.block_until_ready


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    wait_for(work())
    return time.perf_counter() - start


def indexing(rig: Rig) -> None:
    rng = np.random.default_rng(0)
    x = rng.random((rig.scaled(500_000), 256), dtype=np.float32)
    held, steps = jax.device_put((x, np.arange(len(x)))), len(x) // 256
    total = jax.jit(lambda x, y: x.sum() + y.sum())
    take = jax.jit(lambda x, y, at: total(x[at], y[at]))

    def theirs() -> list[Any]:
        return [take(*held, at) for at in rng.permutation(len(x))[: steps * 256].reshape(-1, 256).astype(np.int32)]

    def ratio(dtype: str) -> float:
        loader = bl.Loader({"x": x, "y": np.arange(len(x), dtype=dtype)}, 256, framework="jax", device=rig.device)
        ratios = [seconds(theirs) / seconds(lambda: [total(*batch) for batch in loader]) for _ in range(6)]
        return statistics.median(ratios[1:])

    for dtype in ("int64", "int32"):
        report(f"JAX, with {dtype} labels", ratio(dtype), "indexing inside `jit`", least=1)


def beside_the_pool(rig: Rig) -> None:
    jnp.zeros(1).block_until_ready()
    for gib in (4, 24):
        loader = bl.Loader(rig.activations(gib), 256, framework="jax", device=rig.device)
        # Slabs are allocated as they are needed, so the first batch does not show that all fit.
        wait_for([x.sum() for x in islice(loader, rig.scaled(4096))])
        passed(f"the default budget for {gib} GiB beside JAX's pool")


def training(rig: Rig) -> None:
    """XLA captures graphs by itself, on threads of its own."""

    def loss(weights: list[Any], x: Any) -> Any:
        for matrix in weights:
            x = jnp.tanh(x[:, : len(matrix)] @ matrix)
        return jnp.square(x.astype(jnp.float32)).mean()

    step = jax.jit(lambda weights, x: jax.tree.map(lambda it, by: it - 0.01 * by, weights, jax.grad(loss)(weights, x)))
    rng, width = np.random.default_rng(0), rig.scaled(WIDTH)
    weights = [jnp.asarray(rng.standard_normal((width, width)) / 45, jnp.float16) for _ in range(4)]
    size, cache = rig.scaled(4096), rig.scaled(512 << 20)
    loader = bl.Loader(rig.activations(4), size, framework="jax", cache=cache, device=rig.device)
    for _ in range(8):
        for x in loader:
            weights = step(weights, x)
    wait_for(weights)
    passed(f"JAX trains for {8 * len(loader)} streamed steps")
