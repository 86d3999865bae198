"""The Python interface of release 1. It is frozen: when `test_release_1_api.py` fails, mend the package."""

# An attribute, a property or a field of a dataclass.
FIELD = object()


class Cache:
    is_full = FIELD
    discarded = FIELD
    device = FIELD

    def __init__(
        self,
        capacity,
        batch_size=256,
        *,
        columns=None,
        shuffle=True,
        seed=0,
        keep=0.0,
        tail=None,
        device="auto",
        framework=None,
        reuse="device",
    ): ...
    def push(self, *arrays): ...
    def take(self): ...
    def __iter__(self): ...
    def finish(self): ...


class Col:
    name = FIELD

    def __getitem__(self, part): ...
    def splice(self, before, after, groups=None): ...
    def one_hot(self, classes): ...
    def normalize(self, mean, std=None): ...
    def cast(self, dtype): ...


class Column:
    name = FIELD
    dtype = FIELD
    shape = FIELD
    classes = FIELD
    sparse = FIELD

    def __init__(self, name, dtype, shape, classes=None, sparse=False): ...


class Dataset:
    columns = FIELD

    def with_classes(self, column, classes): ...
    def select(self, *names): ...
    def take(self, rows): ...
    def split(self, shares, seed=0, *, groups=None): ...
    def flatten(self, *names): ...
    def windows(self, column, length, stride=None): ...
    def stats(self, column, *, pool=()): ...
    def __len__(self): ...


class Loader:
    batch_sampler = FIELD
    epoch = FIELD
    dataset = FIELD
    batch_size = FIELD
    device = FIELD
    sampler = FIELD
    waited = FIELD

    def __init__(
        self,
        data,
        batch_size=256,
        *,
        columns=None,
        label=None,
        classes=None,
        fill=None,
        codes=(),
        skip=(),
        shuffle=True,
        seed=0,
        weights=None,
        balance=None,
        draws=None,
        tail=None,
        device="auto",
        framework=None,
        cache=None,
        cache_rows=None,
        block_rows=1,
        threads=None,
        rank=None,
        world_size=None,
        reuse="device",
    ): ...
    def __iter__(self): ...
    def __len__(self): ...
    def set_epoch(self, epoch): ...
    def state_dict(self): ...
    def load_state_dict(self, state_dict): ...


class Stats:
    mean = FIELD
    std = FIELD
    min = FIELD
    max = FIELD
    count = FIELD
    nans = FIELD

    def __init__(self, mean, std, min, max, count, nans): ...


class Writer:
    def __init__(self, path, *, compress="none", tile_rows=None, shard_size=None): ...
    def append(self, rows=None, /, **named): ...
    def finish(self): ...
    def __enter__(self): ...
    def __exit__(self, kind, *_): ...


def col(name): ...
def mix(sources, weights): ...
def open(source, *, label=None, classes=None, fill=None, codes=(), skip=(), temp_dir=None): ...
def pack(
    source,
    path,
    *,
    columns=None,
    compress="none",
    shuffle=None,
    tile_rows=None,
    shard_size=None,
    progress=None,
    **options,
): ...
def raw(path, dtype, shape=(), offset=0, *, name=None): ...
def stack(names, *, name=None): ...
def verify(source, *, progress=None, **options): ...


# What `Loader.sampler` gives.
class Sampler:
    def set_epoch(self, epoch): ...
    def __len__(self): ...


__version__ = FIELD
__all__ = [
    "Cache",
    "Col",
    "Column",
    "Dataset",
    "Loader",
    "Stats",
    "Writer",
    "__version__",
    "col",
    "mix",
    "open",
    "pack",
    "raw",
    "stack",
    "verify",
]
