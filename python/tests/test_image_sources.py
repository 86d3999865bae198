"""Folders and columns of images: their order, classes, files and cache."""

import os
import signal
import threading
import warnings

import numpy as np
import pytest
from image_helpers import encoded, flat, names, pillows, scene, shades, write

import bunchline as bl

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*converted each time")
PETS = {"cat/1.png": 1, "cat/2.png": 2, "dog/3.png": 3, "eel/4.png": 4}


def test_order_and_classes_are_torchvisions(tmp_path):
    # ImageFolder gives these files in this order.
    order = ["10/x.png", "9/x.png", "Zebra/x.PNG", "_other/x.png", "cat/.dot.png", "cat/10.JPG", "cat/9.jpeg"]
    order += ["cat/z.webp", "cat/a/x.png", "cat/a-b/x.png", "cat/a/b/x.png", "linked/x.png", "é/x.png"]
    root = write(tmp_path / "pets", {name: shade for shade, name in enumerate(order)})
    (root / "linked").rename(tmp_path / "elsewhere")
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "cat/a/loop").symlink_to(root)
    strays = [".DS_Store", "README.md", "cat/._9.jpeg", "cat/Thumbs.db", "__MACOSX/cat/._9.jpeg", ".git/HEAD"]
    write(root, {**dict.fromkeys(strays, b"\0\5\26\7"), "labels.csv": b"a,b\n1,2\n"})
    data = bl.open(root, image_size=(2, 3), file_names=True)
    assert (data[:]["images"].shape, shades(data)) == ((13, 2, 3, 3), list(range(13)))
    assert list(data.columns["labels"].classes) == ["10", "9", "Zebra", "_other", "cat", "linked", "é"]
    assert names(data, "labels") == [name.split("/")[0] for name in order]
    assert names(data, "@file") == [str(root / name) for name in order]


def test_a_flat_folder_has_no_labels(tmp_path):
    data = bl.open(write(tmp_path, {"b.png": 2, "a.png": 1, ".ipynb_checkpoints/a.png": 9}), image_size=2)
    assert (list(data.columns), shades(data)) == (["images"], [1, 2])


@pytest.mark.parametrize(
    ("extra", "warning", "labels"),
    [
        ({"cow/notes.txt": b"x"}, 'no images: "cow"', [0, 0, 2, 3]),
        ({"logo.png": 9}, 'leaving out 1 images that are in no class.*"logo.png"', [0, 0, 1, 2]),
        ({"cat/5.jfif": 9}, 'leaving out 1 images whose names.*"cat/5.jfif"', [0, 0, 1, 2]),
        ({".old/1.png": 9}, "hidden folders", [0, 1, 1, 2, 3]),
        ({"test/cat/1.png": 9}, 'taking "test" for classes', [0, 0, 1, 2, 3]),
    ],
)
def test_what_may_be_a_mistake_gets_a_warning(extra, warning, labels, tmp_path):
    write(tmp_path / "pets", PETS | extra)
    # The second time, it comes from the cache.
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match=warning):
            data = bl.open(tmp_path / "pets", image_size=2, cache_dir=tmp_path / "cache")
        assert data[:]["labels"].tolist() == labels


@pytest.mark.parametrize(
    "files", [["train/a/1.png", "test/a/1.png"], ["seg_train/1.png", "Val/1.png"], ["train/a/1.png", "train/b/1.png"]]
)
def test_splits_are_not_classes(files, tmp_path):
    with pytest.raises(ValueError, match="are splits, not classes; open each apart"):
        bl.open(write(tmp_path, dict.fromkeys(files, 1)), image_size=2)


def test_a_class_may_be_a_train(tmp_path):
    assert len(bl.open(write(tmp_path, {"train/1.png": 1, "bullet_train/1.png": 2}), image_size=2)) == 2


def test_wrong_options_say_what_to_do(tmp_path):
    write(tmp_path, PETS)
    for source, options, message in [
        (tmp_path, {}, "images such as.*image_size="),
        (tmp_path / "cat/1.png", {"image_size": 2}, "open its folder"),
        (tmp_path, {"image_size": (0, 2)}, "sides from 1 to 16384"),
        (tmp_path, {"image_size": 2, "image_channels": 4}, "give 1 or 3"),
        (np.zeros((2, 8, 8, 3), np.uint8), {"image_size": 2}, "no encoded images"),
        (write(tmp_path / "bad", {"1.png": b"?"}), {"image_size": 2, "skip_damaged": True}, "none of its 1 images"),
    ]:
        with pytest.raises(ValueError, match=message):
            bl.open(source, **options)
    with pytest.raises(TypeError, match="a height and a width"):
        bl.open(tmp_path, image_size=(2, 2, 3))


def test_a_shuffled_row_is_traced_to_its_file(tmp_path):
    root = write(tmp_path / "pets", {f"{shade % 3}/{shade}.png": shade for shade in range(40)} | {"1/bad.png": b"?"})
    with pytest.warns(RuntimeWarning, match="1 of 41"):
        data = bl.pack(root, tmp_path / "out.bpk", shuffle=1, image_size=2, file_names=True, skip_damaged=True)
    assert sorted(shades(data)) == list(range(40)) and data[:]["labels"].tolist() != sorted(data[:]["labels"])
    assert names(data, "@file") == [str(root / f"{shade % 3}/{shade}.png") for shade in shades(data)]
    assert len(next(iter(bl.Loader(data, 8, framework="numpy")))) == 2
    images, codes = next(iter(bl.Loader(data, 8, columns=["images", "@file"], framework="numpy")))
    files = [data.columns["@file"].classes[code] for code in codes]
    assert files == [str(root / f"{shade % 3}/{shade}.png") for shade in images[:, 0, 0, 0]]
    assert list(bl.open(data, label="labels").columns) == ["features", "labels", "@file"]


def test_folders_side_by_side_are_never_paired_wrongly(tmp_path):
    photos = write(tmp_path / "photos", {"1.png": 1, "2.png": b"?", "3.png": 3})
    masks = write(tmp_path / "masks", {"1.png": 11, "2.png": 12, "3.png": b"?"})
    options = {"image_size": 2, "skip_damaged": True}
    with pytest.warns(RuntimeWarning, match="1 of 3"):
        assert shades(bl.open([photos, masks], **options)) == [1, 3, 11, 12]
        for source in [{"photo": photos, "mask": masks}, [f"photo={photos}", f"mask={masks}"]]:
            with pytest.raises(ValueError, match="could pair the wrong rows"):
                bl.open(source, **options)
    data = bl.open({"photo": write(photos, {"2.png": 2}), "mask": write(masks, {"3.png": 13})}, image_size=2)
    assert (shades(data, "photo"), shades(data, "mask")) == ([1, 2, 3], [11, 12, 13])


def test_a_test_folder_is_made_like_the_training_set(tmp_path):
    options = {"image_size": (2, 5), "image_channels": 1, "file_names": True}
    train = bl.pack(write(tmp_path / "train", PETS), tmp_path / "train.bpk", **options)
    test = write(tmp_path / "test", {"dog/1.png": 7, "eel/1.png": 8})
    for like in [train, tmp_path / "train.bpk"]:
        data = bl.open(test, like=like, file_names=True)
        assert (data[:]["images"].shape, data[:]["labels"].tolist()) == ((2, 2, 5, 1), [1, 2])
        assert names(data, "@file") == [str(test / "dog/1.png"), str(test / "eel/1.png")]
    assert bl.open(test, like=tmp_path / "train", image_size=3)[:]["labels"].tolist() == [1, 2]
    assert list(bl.open(test / "dog", like=train).columns) == ["images"]
    with pytest.raises(ValueError, match=r'"fox".*not among the 3 classes'):
        bl.open(write(test, {"fox/1.png": 9}), like=train)


def test_the_cache_notices_every_change(tmp_path):
    root, cache = write(tmp_path / "pets", PETS), tmp_path / "cache"

    def opened(**options):
        return bl.open(root, cache_dir=cache, **({"image_size": 2} | options))

    assert shades(opened()) == [1, 2, 3, 4]
    # Converting would need the temporary folder.
    assert names(opened(temp_dir=tmp_path / "missing"), "labels") == ["cat", "cat", "dog", "eel"]
    was = (root / "cat/2.png").stat()
    write(root, {"cat/2.png": 9})
    os.utime(root / "cat/2.png", ns=(was.st_atime_ns, was.st_mtime_ns))
    assert shades(opened()) == [1, 9, 3, 4]
    write(root, {"dog/deep/5.png": 5})
    assert shades(opened()) == [1, 9, 3, 5, 4]
    (root / "cat/1.png").unlink()
    (root / "eel").rename(root / "ant")
    assert shades(opened()) == [4, 9, 3, 5]
    assert len(list(cache.rglob("*.bpk"))) == 1
    for side in [3, 4]:
        assert opened(image_size=None, like=opened(image_size=side))[:]["images"].shape == (4, side, side, 3)


def test_a_cache_among_the_images_is_refused(tmp_path):
    root = write(tmp_path / "pets", PETS)
    (tmp_path / "link").symlink_to(root)
    for cache in [root, root / "cache", tmp_path / "link/.cache/deep"]:
        with pytest.raises(ValueError, match="lies within the folder of images"):
            bl.open(root, image_size=2, cache_dir=cache)
    assert sorted(os.listdir(root)) == ["cat", "dog", "eel"]
    assert shades(bl.open(root, image_size=2, cache_dir=root / "../pets-cache")) == [1, 2, 3, 4]


def test_packing_never_replaces_an_image(tmp_path):
    root = write(tmp_path / "pets", PETS)
    data = bl.open(root, image_size=2)
    image = next(path for path in (root / "cat").iterdir() if path.is_file())
    with pytest.raises(ValueError, match="would replace an input"):
        bl.pack(data, image)
    assert shades(bl.open(root, image_size=2)) == [1, 2, 3, 4]


def test_ctrl_c_ends_the_decoding(tmp_path):
    write(tmp_path, {"0.png": encoded(scene(600, 600)), "last.png": b"never reached"})
    for index in range(1, 5000):
        os.link(tmp_path / "0.png", tmp_path / f"{index}.png")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            bl.open(tmp_path, image_size=2)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


def saved(table, form, path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    if form == "parquet":
        pq.write_table(table, path, row_group_size=3)
    elif form == "arrow":
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 3)
    return table if form == "memory" else path


@pytest.mark.parametrize("form", ["parquet", "arrow", "memory"])
@pytest.mark.parametrize("kind", ["binary", "large_binary", "binary_view", "bytes-path", "path-bytes"])
def test_columns_lose_whole_rows(form, kind, tmp_path):
    pa = pytest.importorskip("pyarrow")
    secret = write(tmp_path, {"secret.png": 99}) / "secret.png"
    cells = [b"junk", flat(1), flat(2), None, None, None, flat(6), flat(7)]
    if "-" in kind:
        record = pa.struct([(name, pa.binary() if name == "bytes" else pa.string()) for name in kind.split("-")])
        images = pa.array(
            [None if at == 4 else {"bytes": it, "path": str(secret)} for at, it in enumerate(cells)], record
        )
    else:
        images = pa.array(cells, getattr(pa, kind)())
    masks = [flat(10 + row) if row != 6 else b"" for row in range(8)]
    table = pa.table({"id": range(8), "photo": images, "word": list("abcdefgh"), "mask": masks})
    source, options = saved(table, form, tmp_path / f"t.{form}"), {"image_size": (2, 3), "codes": "word"}
    with pytest.raises(ValueError, match=r'row 0 \(counted from 0\), column "photo": this is no image'):
        bl.open(source, **options)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="leaving out (4|1) of 8 images"):
            data = bl.open(source, skip_damaged=True, file_names=True, cache_dir=tmp_path / "cache", **options)
        assert (shades(data, "photo"), shades(data, "mask")) == ([1, 2, 7], [11, 12, 17])
        assert (data[:]["id"].tolist(), names(data, "word")) == ([1, 2, 7], ["b", "c", "h"])
        assert [name.rsplit("#")[-1] for name in names(data, "@file")] == ["1", "2", "7"]


def test_paths_are_not_followed_and_other_bytes_are_left_out(tmp_path):
    pa = pytest.importorskip("pyarrow")
    record = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    paths = pa.array([{"bytes": None, "path": str(write(tmp_path, {"1.png": 1}) / "1.png")}], record)
    with pytest.raises(ValueError, match="paths in a table are not followed"):
        bl.open(saved(pa.table({"image": paths}), "parquet", tmp_path / "paths.parquet"), image_size=2)
    sound = pa.array([{"bytes": b"RIFF\0\0\0\0WAVE", "path": None}] * 2500, record)
    table = pa.table({"sound": sound, "image": [flat(row) for row in range(250)] * 10})
    with pytest.warns(RuntimeWarning, match='leaving out "sound"'):
        data = bl.table(pa.Table.from_batches(table.to_batches(7)), image_size=1)
    assert shades(data, "image") == list(range(250)) * 10


def test_a_hugging_face_dataset_keeps_its_class_names(tmp_path):
    datasets = pytest.importorskip("datasets")
    images = [encoded(scene(20 + row, 30, row)) for row in range(6)]
    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(names=["dog", "cat"])})
    rows = {"img": [{"bytes": it, "path": None} for it in images], "label": [0, 1, 1, 0, 0, 1]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        hub = datasets.Dataset.from_dict(rows, features)
        hub.save_to_disk(tmp_path / "saved", num_shards=2)
        for shard in range(2):
            hub.shard(2, shard).to_parquet(tmp_path / f"hub/part-{shard}.parquet")
    write(tmp_path / "hub", {"sample.png": 1})
    expected = np.stack([pillows(it, (8, 9)) for it in images]).astype(int)
    whole = list(range(6))
    for source, order in [(hub.select([4, 1, 2]), [4, 1, 2]), (tmp_path / "saved", whole), (tmp_path / "hub", whole)]:
        data = bl.open(source, image_size=(8, 9))
        assert np.abs(data[:]["img"] - expected[order]).max() <= 1
        assert names(data, "label") == [["dog", "cat"][rows["label"][row]] for row in order]
    assert bl.open(hub, like=data)[:]["img"].shape == (6, 8, 9, 3)
    with pytest.warns(RuntimeWarning, match="image_size= decodes"):
        assert list(bl.open(tmp_path / "hub").columns) == ["label"]


def test_a_loader_takes_the_options_for_images(tmp_path):
    root = write(tmp_path / "pets", PETS)
    loader = bl.Loader(root, 4, image_size=(2, 3), image_channels=1, temp_dir=tmp_path, framework="numpy")
    images, labels = next(iter(loader))
    assert (images.shape, sorted(labels)) == ((4, 2, 3, 1), [0, 0, 1, 2])
