"""Epochs of a dataset."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn

from . import _columns, _dataset, _frames, _frameworks, _native, _open, _placement, _warnings
from ._arguments import FrameworkName, Reuse, Tail, optional_whole, size, whole
from ._columns import Col, Columns, Form
from ._storage import Folder


@dataclass(frozen=True)
class LoaderSettings:
    columns: list[Col] | None
    batch_size: int
    shuffle: bool
    seed: int
    weights: str | None
    balance: str | None
    draws: int | None
    bucket: str | None
    tail: str | None
    cache: int | None
    cache_rows: int | None
    block_rows: int
    threads: int | None
    direct: bool | None
    rank: int
    world_size: int
    reuse: str
    aligned: bool
    narrowing: str | None


class Loader:
    """Feeds data to a device in shuffled batches, like PyTorch's `DataLoader`.

    Each pass is a new epoch, with a new order. A batch is yours to keep and to write to.

    Args:
        data: A `Dataset`, or any source that `bunchline.open` takes.
        batch_size: Rows in a batch, on each rank.
        columns: Names, `col`s or `stack`s. A list yields tuples, a dict dicts, and a single column bare tensors. The
            default is a tuple of all columns, or the only one, bare.
        label, classes, fill, codes, unknown, times, header, skip, like: As for `bunchline.open`.
        image_size, image_channels, skip_damaged, file_names: As for `bunchline.open`.
        temp_dir, cache_dir, storage_options, disk_cache, pack_hint: As for `bunchline.open`.
        shuffle: Whether each epoch has a new random order.
        seed: The seed of the order, the same on every rank.
        weights: A column of numbers. Rows are then drawn with replacement, in proportion to them.
        balance: A column of labels. Rows are then drawn with replacement, so that all labels come equally often.
        draws: The rows in such an epoch, or in one of a `mix`, over all ranks. The default is the data's rows.
        bucket: A ragged column. Rows of like length in it then come in one batch, and the batches are shuffled.
        tail: What happens to rows that make no whole batch: "drop", "short", "pad" with zeros, or "wrap". That is
            "short" with one size on all ranks: a rank that lacks a row repeats one, for which "@mask" is false. The
            default is "drop" when shuffling, and otherwise "short".
        device: "auto", "cpu", "cuda", "cuda:N", or the framework's device object.
        framework: "torch", "jax" or "numpy". The default is "torch" where it is installed, and otherwise "numpy".
        cache: A budget of device memory, in bytes or as in "4GiB". Larger data streams through it. The default is
            a quarter of the device's memory, or less, with a warning, on a GPU that has no room for that.
        cache_rows: The rows in one fill of the cache, in place of `cache`.
        block_rows: Streams in blocks of at least this many rows, which suits a slow disk but mixes less.
        threads: How many threads read and gather.
        direct: Whether rows are taken straight from the files' pages wherever that can be done, or never. The batches
            are the same, and `route` tells which one they take. By default a GPU streams that way where the data
            fits in half of this rank's share of the host's memory, and the CPU gathers only resident rows that way.
        rank: This process's number. The default comes from the process group or torchrun's variables. "launcher" also
            takes it, the world size and the local GPU from multi-process JAX, srun or mpirun.
        world_size: The number of processes, with the same default. 1 turns sharding off.
        reuse: When a dropped batch's GPU memory is written again. "device" is safe on any stream. "streams" never
            waits for the whole GPU, but covers only the stream that was current when the batch was taken.
    """

    # Lightning reads this from whatever has a `sampler`.
    batch_sampler: None = None

    def __init__(
        self,
        data: Any,
        batch_size: int = 256,
        *,
        columns: Columns | None = None,
        label: str | int | None = None,
        classes: Iterable[str | int] | None = None,
        fill: _open.Fill = None,
        codes: str | Iterable[str] = (),
        unknown: str | None = None,
        times: str | Iterable[str] = (),
        header: bool | None = None,
        skip: str | Iterable[str] = (),
        like: _dataset.Dataset | str | os.PathLike[str] | None = None,
        image_size: int | Sequence[int] | None = None,
        image_channels: int | None = None,
        skip_damaged: bool = False,
        file_names: bool = False,
        temp_dir: Folder = None,
        cache_dir: Folder = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache: int | str | None = None,
        pack_hint: bool = True,
        shuffle: bool = True,
        seed: int = 0,
        weights: str | None = None,
        balance: str | None = None,
        draws: int | None = None,
        bucket: str | None = None,
        tail: Tail | None = None,
        device: Any = "auto",
        framework: FrameworkName | None = None,
        cache: int | str | None = None,
        cache_rows: int | None = None,
        block_rows: int = 1,
        threads: int | None = None,
        direct: bool | None = None,
        rank: int | Literal["launcher"] | None = None,
        world_size: int | None = None,
        reuse: Reuse = "device",
    ) -> None:
        listed, form = (None, None) if columns is None else _columns.parse(columns)
        named = [name for column in listed or () for name in column._stack or [column.name]]
        data = _frames.by_name(data, named + [name for name in (weights, balance, bucket) if isinstance(name, str)])
        if cache is not None and cache_rows is not None:
            raise ValueError("give cache or cache_rows, not both")
        if direct not in (None, False, True):
            raise TypeError(f"direct is True, False or None, not {direct!r}")
        if weights is not None and balance is not None:
            raise ValueError("give weights or balance, not both")
        if not isinstance(weights, str | None) or not isinstance(balance, str | None):
            raise TypeError("weights and balance name a column; add an array as one with bl.open([data, {'w': array}])")
        if not isinstance(bucket, str | None):
            raise TypeError(f"bucket names a column, and {bucket!r} is no name")
        self._dataset = _open.open(
            data,
            label=label,
            classes=classes,
            fill=fill,
            codes=codes,
            unknown=unknown,
            times=times,
            header=header,
            skip=skip,
            like=like,
            image_size=image_size,
            image_channels=image_channels,
            skip_damaged=skip_damaged,
            file_names=file_names,
            temp_dir=temp_dir,
            cache_dir=cache_dir,
            storage_options=storage_options,
            disk_cache=disk_cache,
            pack_hint=pack_hint,
        )
        self._framework = _frameworks.load(framework)
        self._asked_device = device
        self._follows_group = rank is None and world_size is None
        self._follows_launcher = rank == "launcher"
        if not isinstance(rank, str):
            given_rank, (rank, world_size) = rank, _placement.share(rank, world_size)
        elif self._follows_launcher:
            given_rank, (rank, world_size) = None, _placement.launcher_share(world_size)
        else:
            raise TypeError(f'rank is a whole number or "launcher", not {rank!r}')
        _placement.warn_of_workers(given_rank, world_size)
        settings = LoaderSettings(
            columns=listed,
            batch_size=whole("batch_size", batch_size),
            shuffle=bool(shuffle),
            seed=whole("seed", seed),
            weights=weights,
            balance=balance,
            draws=optional_whole("draws", draws),
            bucket=bucket,
            tail=tail,
            cache=size("cache", cache),
            cache_rows=optional_whole("cache_rows", cache_rows),
            block_rows=whole("block_rows", block_rows),
            threads=optional_whole("threads", threads),
            direct=None if direct is None else bool(direct),
            rank=rank,
            world_size=world_size,
            reuse=reuse,
            aligned=self._framework.aligned,
            narrowing=self._framework.narrowing(),
        )
        self._build(settings)
        self._first_cache_rows = self._native.cache_rows()
        fields = self._native.fields()
        for name, dtype, _ in fields:
            self._framework.check(name, dtype)
        self._form = form or Form(bare=len(fields) == 1 and not _open.is_tensor_dataset(data))
        self._handover = self._framework.handover(self._form, self._device, reuse)

    def _build(self, settings: LoaderSettings) -> None:
        data = _dataset.with_stacks(self._dataset, settings.columns or ())
        self._native, self._device, self._fallback = _placement.build_on(
            self._asked_device,
            self._framework,
            lambda device: _native.Loader(data._native, settings, device),
            local_rank=_placement.launcher_local_rank() if self._follows_launcher else None,
        )
        self._settings = settings
        _warnings.pass_on()

    def _current(self) -> _native.Loader:
        """The native loader, made anew if a process group has started since, as one does inside Lightning's `fit`."""
        if self._follows_launcher:
            share = _placement.framework_share()
        else:
            share = _placement.group_share() if self._follows_group else None
        if share and share != (self._settings.rank, self._settings.world_size):
            state = self._native.state()
            self._build(replace(self._settings, rank=share[0], world_size=share[1]))
            self._handover = self._framework.handover(self._form, self._device, self._settings.reuse)
            position = json.loads(state)
            # A state also fixes the cache rows, on which ranks that were alone may not agree.
            chosen_alone = position["cache_rows"] == self._first_cache_rows != self._native.cache_rows()
            if position["steps"] and not (chosen_alone and self._settings.shuffle):
                self._native.load_state(state)
            else:
                self._native.set_epoch(position["epoch"])
        return self._native

    def _delivering(self) -> _native.Loader:
        """The current native loader, in the types that the framework has now."""
        native = self._current()
        if (narrowing := self._framework.narrowing()) != self._settings.narrowing:
            # JAX's 64-bit types have been turned on or off.
            state = native.state()
            self._build(replace(self._settings, narrowing=narrowing))
            self._native.load_state(state)
        return self._native

    def _epoch(self) -> _native.Epoch:
        native = self._delivering()
        # Only now is it plain that no process group has come to share the rows out.
        if self._follows_group and not _placement.group_share():
            _placement.warn_of_launcher(self._settings.world_size)
        return native.epoch(self._handover)

    def __iter__(self) -> Iterator[Any]:
        """The next epoch, or the rest of a loaded state's. An epoch is spent once its first batch is taken."""
        return self._epoch()

    def peek(self) -> Any:
        """A copy of the next batch. It leaves the state alone, and what it reads is not read again.

        That is the next batch of the pass that is under way, and otherwise the first of the next pass that has one.
        """
        return self._delivering().peek(self._handover)

    def map(self, function: Callable[[Any, int], Any]) -> Loader:
        """A loader that gives `function(batch, seed)` for each batch, and shares this one's epoch and state.

        `seed` is below 2**31, and follows from the loader's seed, the epoch, the rank and the step. So what is drawn
        from it is the same after a resume. Each function of a chain gets a seed of its own.
        """
        return _Mapped(self, (function,))

    def __len__(self) -> int:
        """The batches in a whole epoch, the same on every rank."""
        return self._current().steps()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. A loaded state's own epoch keeps its position."""
        self._current().set_epoch(whole("epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """The point after the last batch received, as plain data. It is the same on every rank."""
        state: dict[str, Any] = json.loads(self._current().state())
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a state. One from other data or other settings raises `ValueError`."""
        self._current().load_state(json.dumps(dict(state_dict)))
        _warnings.pass_on()

    @property
    def epoch(self) -> int:
        """The epoch that `state_dict` is in. It counts from 0, and moves on when a pass ends."""
        return int(self.state_dict()["epoch"])

    @property
    def dataset(self) -> _dataset.Dataset:
        """The data."""
        return self._dataset

    @property
    def batch_size(self) -> int:
        """Rows in a batch."""
        return self._settings.batch_size

    @property
    def device(self) -> str:
        """Where batches are delivered: "cpu" or "cuda:N"."""
        self._current()
        return self._device

    @property
    def sampler(self) -> _Sampler:
        """For code that calls `loader.sampler.set_epoch(epoch)`."""
        return _Sampler(self)

    @property
    def route(self) -> str:
        """How rows leave their files, "direct" or "copied", and then why in brackets."""
        return self._current().route()

    @property
    def truncated(self) -> list[dict[str, Any]]:
        """What `pad(n, truncate=True)` cuts in one pass over all rows: "column", "length", "rows" and "entries"."""
        keys = ("column", "length", "rows", "entries")
        return [dict(zip(keys, cut, strict=True)) for cut in self._native.truncated()]

    @property
    def waited(self) -> float:
        """The seconds for which its epochs have kept their callers waiting for data."""
        return self._native.waited()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Loader cannot be pickled or copied; make one in each process, and save its state_dict()")

    def __repr__(self) -> str:
        native, settings = self._current(), self._settings
        shapes = [(name, dtype, str([self.batch_size, *shape])) for name, dtype, shape in native.fields()]
        columns = ", ".join(f"{name!r}: {dtype}{shape.replace('None', '?')}" for name, dtype, shape in shapes)
        parts = [
            f"{native.steps()} batches of {{{columns}}}",
            f"{native.rows()} rows for rank {settings.rank} of {settings.world_size}",
            f"shuffled with seed {settings.seed}" if settings.shuffle else "in order",
            "resident" if native.is_resident() else f"streamed in fills of {native.cache_rows()} rows",
            *(f"{rows} rows of {name!r} cut to {length}" for name, length, rows, _ in native.truncated() if rows),
            native.route(),
            f"{self._framework.name} on {self._device}" + (f" ({self._fallback})" if self._fallback else ""),
        ]
        return f"<bunchline.Loader: {', '.join(parts)}>"


class _Mapped(Loader):
    """A loader with functions after it. It has no state of its own, so it never calls `Loader.__init__`."""

    def __init__(self, source: Loader, functions: tuple[Callable[[Any, int], Any], ...]) -> None:
        if not callable(functions[-1]):
            raise TypeError(f"map needs a function of a batch and a seed, not {type(functions[-1]).__name__}")
        self._source, self._functions = source, functions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def _current(self) -> _native.Loader:
        return self._source._current()

    def _apply(self, batch: Any, seed: Callable[[int], int]) -> Any:
        # A function may itself move the loader on.
        seeds = [seed(nth) for nth in range(len(self._functions))]
        try:
            for function, its_seed in zip(self._functions, seeds, strict=True):
                batch = function(batch, its_seed)
        except StopIteration as error:
            raise RuntimeError("a mapped function raised StopIteration, which would end the epoch early") from error
        return batch

    def __iter__(self) -> Iterator[Any]:
        epoch = self._source._epoch()
        # Unlike a generator, `map` goes on after an exception, as the epoch does.
        return map(lambda batch: self._apply(batch, epoch.last_seed), epoch)

    def peek(self) -> Any:
        return self._apply(self._source.peek(), self._current().next_seed)

    def map(self, function: Callable[[Any, int], Any]) -> Loader:
        return _Mapped(self._source, (*self._functions, function))

    def __repr__(self) -> str:
        names = ", ".join(getattr(function, "__name__", type(function).__name__) for function in self._functions)
        return f"{repr(self._source).removesuffix('>')}, mapped by {names}>"


class _Sampler:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        """The same as `Loader.set_epoch`."""
        self._loader.set_epoch(epoch)

    def __len__(self) -> int:
        """The rows that this rank delivers in an epoch."""
        return self._loader._current().rows()
