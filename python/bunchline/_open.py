"""From paths, arrays and frames to a `Dataset`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _anndata, _frames, _native, _scipy, _warnings
from ._arguments import names, optional_whole, whole
from ._arrays import is_instance, is_scipy, on_host
from ._dataset import Dataset
from ._sources import Lazy, Ragged, Raw
from ._storage import Folder, Storage, storage

Fill = float | Mapping[Any, float] | None


@dataclass(frozen=True)
class OpenSettings:
    storage: Storage
    label: str | None = None
    classes: list[str] | None = None
    fill: float | None = None
    fills: list[tuple[str, float]] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)
    unknown: str | None = None
    times: list[str] = field(default_factory=list)
    header: bool | None = None
    skip: list[str] = field(default_factory=list)
    like: _native.Dataset | str | None = None
    image_size: tuple[int, int] | None = None
    image_channels: int | None = None
    skip_damaged: bool = False
    file_names: bool = False


def open(
    source: Any,
    *,
    label: str | int | None = None,
    classes: Iterable[str | int] | None = None,
    fill: Fill = None,
    codes: str | Iterable[str] = (),
    unknown: str | None = None,
    times: str | Iterable[str] = (),
    header: bool | None = None,
    skip: str | Iterable[str] = (),
    like: Dataset | str | os.PathLike[str] | None = None,
    image_size: int | Sequence[int] | None = None,
    image_channels: int | None = None,
    skip_damaged: bool = False,
    file_names: bool = False,
    temp_dir: Folder = None,
    cache_dir: Folder = None,
    storage_options: Mapping[str, Any] | None = None,
    disk_cache: int | str | None = None,
    pack_hint: bool = True,
) -> Dataset:
    """Opens data, reading only the files' headers where they can be mapped in place.

    A source is one of:

    - a path, a folder or a glob, as a string or a `Path`, or "NAME=PATH". The path may be a URL: `s3://`, `gs://`,
      `az://`, `http://` or `https://`;
    - an array or a tensor, which is borrowed if it is contiguous in host memory, and otherwise copied;
    - `lazy(array_like)`, which is read on demand;
    - `ragged(values, offsets)` or `ragged(list_of_arrays)`, whose rows differ in length;
    - a SciPy CSR matrix or array, which stays sparse until its rows are delivered;
    - a Hugging Face `Dataset` or a data frame, as for `table`. But a frame of numbers is one matrix, like an array,
      unless it is alone and an option is given;
    - an `AnnData` object, which gives the columns that its file would;
    - a `Dataset`, or PyTorch's `TensorDataset`;
    - a list or tuple of sources, in which an array is named after its position: "0", "1" and so on;
    - a dict from names to paths, to arrays, or to lists of them that are joined end to end.

    Leave the files and arrays unchanged while they are in use.

    Args:
        label: Gives two columns: "features", an f32 matrix of all the others, and "labels", which is this one. Text
            becomes i64 codes, in sorted order. The features of AnnData and SOMA are X alone.
        classes: The label's values, in the order of their codes.
        fill: The value for blanks, nulls and stray words in a table's numeric columns, which are otherwise errors.
            A dict gives a value for each column that it names, and under the key `None` one for the others.
        codes: Text columns of a table to keep as i64 codes. The others are left out with a warning.
        unknown: The class that a blank or unseen value gets, in the label and in the columns of `codes`. Each
            column with classes then has this one, and numbers in `codes` become classes too.
        times: Columns of timestamps, dates or durations to keep as i64. `Column.unit` says what they count.
        header: Whether the first line of a text file names its columns. By default its cells decide.
        skip: Columns to leave out.
        like: A training set, whose columns, order, dtypes, classes, units and fills this data gets. Its label may be
            missing here, and other columns are left out. It is a `Dataset`, such as a part of a split, or the path of a
            packed file. Any other path is opened with the same options.
        image_size: The height and width, or the side of a square, to which a folder or a table's columns of JPEG, PNG
            and WebP images are decoded. Each is scaled to cover that size, and its centre is kept. A folder gives
            "images" as u8 [H, W, C], and "labels" from its subfolders, numbered as torchvision numbers them.
        image_channels: 3 for RGB, which is the default, or 1 for grey.
        skip_damaged: Leaves out the rows of images that cannot be decoded, and counts them in a warning.
        file_names: Adds the column "@file", whose classes are the paths of the images.
        temp_dir: Where tables and compressed files are converted. The default is `BUNCHLINE_TMPDIR`, or else the
            system's temporary folder.
        cache_dir: Keeps the converted files here, so that one process converts while the others wait, and later runs
            map the result. The default is `BUNCHLINE_CACHE_DIR`. Without that, or with "", nothing is kept.
        storage_options: Settings for URLs, such as "region", "endpoint", "access_key_id", "secret_access_key",
            "skip_signature", "timeout" and "max_retries". They come before variables such as `AWS_ACCESS_KEY_ID`.
        disk_cache: The most of remote files to keep on this machine's disk, in bytes or as in "200GiB".
        pack_hint: Whether a file that is converted each time it is opened gets a warning that suggests `pack`.
    """
    if header not in (None, False, True):
        raise TypeError(f"header is True, False or None, not {header!r}")
    if not isinstance(unknown, str | None):
        raise TypeError(f"unknown is the name of a class, such as '<unk>', not {unknown!r}")
    if not (like is None or isinstance(like, Dataset) or _is_path(like)):
        raise TypeError(f"like is a Dataset or a path, not {type(like).__name__}; give what bunchline.open returns")
    fills = dict(fill) if isinstance(fill, Mapping) else {} if fill is None else {None: fill}
    for value in fills.values():
        if not hasattr(value, "__float__"):
            raise TypeError(f"fill takes numbers, not {value!r}; name the class of blank text with unknown=")
    settings = OpenSettings(
        label=None if label is None else names("label", [label])[0],
        classes=None if classes is None else names("classes", classes),
        fill=fills.get(None),
        fills=[(names("fill", [column])[0], value) for column, value in fills.items() if column is not None],
        codes=names("codes", codes),
        unknown=unknown,
        times=names("times", times),
        header=None if header is None else bool(header),
        skip=names("skip", skip),
        like=like._native if isinstance(like, Dataset) else None if like is None else os.fsdecode(like),
        image_size=None if image_size is None else _sides(image_size),
        image_channels=optional_whole("image_channels", image_channels),
        skip_damaged=bool(skip_damaged),
        file_names=bool(file_names),
        storage=storage(temp_dir, cache_dir, storage_options, disk_cache, pack_hint),
    )
    if isinstance(source, Dataset):
        if fills or header is not None or image_size is not None:
            option = "fill" if fills else "header" if header is not None else "image_size"
            raise ValueError(f"this Dataset is open already; give {option}= where its files are opened")
        named = settings.codes + settings.times + settings.skip
        if not named and all(option is None for option in (label, classes, unknown, like)):
            return source
    return Dataset(_joined(_frames.alone(source, settings != OpenSettings(settings.storage)), settings))


def _joined(source: Any, settings: OpenSettings) -> _native.Dataset:
    try:
        return _native.open(list(_parts(source, settings.storage)), settings)
    finally:
        _warnings.pass_on()


def mix(sources: Sequence[Any], weights: Sequence[float]) -> Dataset:
    """Joins sources so that a loader draws from each in proportion to its weight, whatever its size.

    The result has the columns that all sources have. The loader's `draws` sets the length of an epoch.
    """
    if not isinstance(sources, list | tuple):
        raise TypeError(f"mix takes a list of sources, not {type(sources).__name__}")
    if len(sources) != len(weights):
        raise ValueError(f"the mix has {len(sources)} sources, but {len(weights)} weights")
    parts = [(open(source)._native, float(weight)) for source, weight in zip(sources, weights, strict=True)]
    return Dataset(_native.Dataset.mix(parts))


def is_tensor_dataset(source: Any) -> bool:
    return is_instance(source, "torch.utils.data", "TensorDataset")


def _sides(size: Any) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Iterable) else [size, size]
    if len(sides) != 2 or isinstance(size, str):
        raise TypeError(f"image_size is a height and a width, as in (64, 48), or one side of a square, not {size!r}")
    return whole("image_size", sides[0]), whole("image_size", sides[1])


def _is_path(source: Any) -> bool:
    return isinstance(source, str | bytes | os.PathLike)


def _parts(
    source: Any, reached: Storage, position: int = 0
) -> Iterator[_native.Dataset | _native.Frame | _native.AnnData | str]:
    if isinstance(source, Lazy | Ragged):
        yield source._named(str(position))
    elif isinstance(source, Dataset):
        yield source._native
    elif _is_path(source):
        yield os.fsdecode(source)
    elif _anndata.is_anndata(source):
        yield _anndata.lend(source, lambda matrix: _joined(matrix, OpenSettings(reached)))
    elif _frames.is_table(source):
        yield _frames.lend(source)
    elif isinstance(source, Mapping) and not is_scipy(source):
        for name, shards in source.items():
            for shard in shards if isinstance(shards, list | tuple) else [shards]:
                yield _named(name, shard)
    elif isinstance(source, list | tuple):
        for index, part in enumerate(source):
            if isinstance(part, list | tuple):
                raise TypeError("a list of sources holds a list; give arrays, or a dict from names to lists of shards")
            yield from _parts(part, reached, index)
    elif is_tensor_dataset(source):
        if type(source).__getitem__.__qualname__ != "TensorDataset.__getitem__":
            raise TypeError(f"the __getitem__ of {type(source).__name__} would not be called; pass its tensors")
        yield from _parts(source.tensors, reached)
    elif hasattr(source, "__array__") or is_scipy(source):
        yield _named(str(position), source)
    else:
        raise TypeError(
            f"cannot open {type(source).__name__}; give paths, arrays or tensors, or a list or dict of them"
        )


def _named(name: str, source: Any) -> _native.Dataset | str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"a column's name must be a string that is not empty, not {name!r}")
    if isinstance(source, Raw | Lazy | Ragged):
        return source._named(name)
    if is_scipy(source):
        return _scipy.column(name, source)
    if not _is_path(source):
        return _native.Dataset.from_array(name, on_host(name, source))
    if "=" in name:
        raise ValueError(f"column {name!r}: the name of a file's column cannot hold '='")
    return f"{name}={os.fsdecode(source)}"
