"""A shuffle buffer for rows that a program produces as it goes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import _columns, _frameworks, _native, _placement
from ._arguments import FrameworkName, Reuse, Tail, whole
from ._arrays import DeviceArray, HostArray, where_it_is
from ._columns import Col, Columns, Form, Unpadded, col
from ._sources import Ragged


@dataclass(frozen=True)
class CacheSettings:
    capacity: int
    batch_size: int
    shuffle: bool
    seed: int
    keep: float
    tail: str | None
    reuse: str
    aligned: bool


class Cache:
    """A shuffle buffer on a device: push rows, iterate over the batches that are ready, and finish.

    The first push fixes each column's type and row shape, and allocates the memory.

    Args:
        capacity: The rows in one fill, a multiple of `batch_size`.
        batch_size: Rows in a batch.
        columns: Names or `col`s, as for `Loader`. By default a batch has the form of a push.
        shuffle: Whether each fill is shuffled.
        seed: The seed of the shuffle.
        keep: The fraction of each fill that stays to mix with the next.
        tail: What `finish` does with rows that make no whole batch, as for `Loader`.
        device: As for `Loader`, but "auto" and "cuda" take the GPU that the first push is on.
        framework: As for `Loader`.
        reuse: As for `Loader`.
    """

    def __init__(
        self,
        capacity: int,
        batch_size: int = 256,
        *,
        columns: Columns | None = None,
        shuffle: bool = True,
        seed: int = 0,
        keep: float = 0.0,
        tail: Tail | None = None,
        device: Any = "auto",
        framework: FrameworkName | None = None,
        reuse: Reuse = "device",
    ) -> None:
        self._framework = _frameworks.load(framework)
        self._settings = CacheSettings(
            capacity=whole("capacity", capacity),
            batch_size=whole("batch_size", batch_size),
            shuffle=bool(shuffle),
            seed=whole("seed", seed),
            keep=float(keep),
            tail=tail,
            reuse=reuse,
            aligned=self._framework.aligned,
        )
        self._layout = None if columns is None else _columns.parse(columns)
        if self._layout and any(column._stack is not None for column in self._layout[0]):
            raise TypeError("a cache takes no stack; join the arrays before you push them")
        self._asked_device = device
        self._device: str | None = None
        self._fallback: str | None = None
        self._native: _native.Cache | None = None
        self._row_shapes: list[tuple[int, ...]] = []

    def push(self, *arrays: Any) -> None:
        """Copies in the same number of rows for each column: arrays in order, or one dict of them by name.

        Tensors on the GPU are copied there, detached, in order with the current stream. The sources can be reused at
        once. While the cache `is_full`, a push raises `ValueError` and takes no rows.
        """
        named = arrays[0] if len(arrays) == 1 and isinstance(arrays[0], Mapping) else None
        if self._layout:
            columns, form = self._layout
        elif named is not None:
            columns, form = _columns.parse({name: name for name in named})
        else:
            columns, form = [col(str(index)) for index in range(len(arrays))], Form(bare=len(arrays) == 1)
        names = [column.name for column in columns]
        if named is not None:
            if set(named) != set(names):
                raise ValueError(f"the cache has the columns {names}, but {list(named)} were pushed")
            arrays = tuple(named[name] for name in names)
        if len(arrays) != len(names):
            raise ValueError(f"the cache has {len(names)} column(s), but {len(arrays)} were pushed")
        for name, array in zip(names, arrays, strict=True):
            if isinstance(array, Ragged | Unpadded) or getattr(array, "is_nested", False):
                raise TypeError(f"column {name!r}: a cache has rows of one shape; pad them, or push their entries")
        pushed = [where_it_is(name, array) for name, array in zip(names, arrays, strict=True)]
        native = self._native or self._build(columns, form, pushed)
        for name, array, row_shape in zip(names, pushed, self._row_shapes, strict=True):
            if array.shape[1:] != row_shape:
                raise ValueError(f"column {name!r}: its rows have shape {row_shape}, but {array.shape[1:]} was pushed")
            if isinstance(array, DeviceArray) and array.device != self._device:
                raise ValueError(f"column {name!r}: it is on {array.device}, but the cache is on {self._device}")
        native.push(pushed)

    def _build(self, columns: list[Col], form: Form, pushed: list[HostArray | DeviceArray]) -> _native.Cache:
        declared = [(column, array.dtype, array.shape[1:]) for column, array in zip(columns, pushed, strict=True)]

        def build(device: str) -> _native.Cache:
            handover = self._framework.handover(form, device, self._settings.reuse)
            return _native.Cache(declared, self._settings, device, handover)

        gpu = next((array.device for array in pushed if isinstance(array, DeviceArray)), None)
        native, self._device, self._fallback = _placement.build_on(self._asked_device, self._framework, build, gpu)
        self._native, self._layout, self._row_shapes = native, (columns, form), [shape for _, _, shape in declared]
        return native

    def take(self) -> Any:
        """The next batch, or `None` until more rows are pushed or the cache is finished."""
        return self._native.take() if self._native else None

    def __iter__(self) -> Iterator[Any]:
        """Takes the batches that are ready."""
        while (batch := self.take()) is not None:
            yield batch

    def finish(self) -> None:
        """Ends the input, so that all remaining rows can be taken. After that the cache can be used again."""
        if self._native:
            self._native.finish()

    @property
    def is_full(self) -> bool:
        """Whether batches must be taken before the next push."""
        return self._native.is_full() if self._native else False

    @property
    def discarded(self) -> int:
        """The rows that the tail "drop" has left out."""
        return self._native.discarded() if self._native else 0

    @property
    def device(self) -> str | None:
        """Where the rows are: "cpu" or "cuda:N", or `None` before the first push."""
        return self._device

    def __repr__(self) -> str:
        place = f"on {self._device}" if self._device else "with nothing pushed"
        return (
            f"<bunchline.Cache: {self._settings.capacity} rows in batches of {self._settings.batch_size}, "
            f"{self._framework.name} {place}{f' ({self._fallback})' if self._fallback else ''}>"
        )
