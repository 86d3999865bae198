"""LitData and Mosaic Streaming, each run by a Python that has it. They find the server in the environment."""

import importlib
import importlib.metadata
import json
import sys
import time
from typing import Any

from . import rows as data

PACKAGES = {"litdata": "litdata", "mosaic": "mosaicml-streaming"}


def write(peer: str, folder: str, rows: int) -> dict[str, Any]:
    """Uncompressed, in shards of the size that both recommend."""
    samples = ({"x": x, "y": int(y)} for shard in data.shards(rows) for x, y in zip(*shard, strict=True))
    if peer == "litdata":
        cache = importlib.import_module("litdata.streaming.cache").Cache(folder, chunk_bytes=data.SHARD_BYTES)
        for index, sample in enumerate(samples):
            cache[index] = sample
        cache.done()
        cache.merge()
    else:
        columns = {"x": f"ndarray:float32:{data.WIDTH}", "y": "int"}
        streaming = importlib.import_module("streaming")
        with streaming.MDSWriter(out=folder, columns=columns, size_limit=data.SHARD_BYTES) as writer:
            for sample in samples:
                writer.write(sample)
    return {"version": importlib.metadata.version(PACKAGES[peer])}


def read(peer: str, url: str, cache: str, workers: int, seconds: float) -> dict[str, Any]:
    """A first shuffled epoch, or as much of it as fits in `seconds`."""
    module = importlib.import_module("litdata" if peer == "litdata" else "streaming")
    if peer == "litdata":
        # It has no setting by which its faster client would accept a server without TLS.
        importlib.import_module("litdata.streaming.downloader")._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    start = time.perf_counter()
    if peer == "litdata":
        dataset = module.StreamingDataset(url, cache_dir=cache, shuffle=True)
    else:
        dataset = module.StreamingDataset(remote=url, local=cache, shuffle=True, batch_size=data.BATCH)
    batches = iter(module.StreamingDataLoader(dataset, batch_size=data.BATCH, num_workers=workers))
    return data.consume(batches, start + seconds) | {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    task, arguments = sys.argv[1], json.loads(sys.argv[2])
    print("\n" + json.dumps(write(**arguments) if task == "write" else read(**arguments)))
