"""Each recipe runs on the files that its reader has. The one for S3 is in test_remote_s3.py, which has the server."""

import os
import re
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from recipe_helpers import ROOT, assert_same_rows, blocks, needs_docs, run_commands, run_python, shell

import bunchline as bl

torch = pytest.importorskip("torch")
pytestmark = needs_docs


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def base_model():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=100, **sizes))
    model.save_pretrained("base-model")
    return model


def assert_the_command_packs_the_same(recipe, path):
    due = bl.open(path)[:]
    os.remove(path)
    run_commands(recipe)
    assert_same_rows(bl.open(path)[:], due)


def assert_the_command_feeds(recipe, rows):
    assert re.search(rf"^rows +{rows}$", run_commands(recipe).replace(",", ""), re.MULTILINE)


def as_set(rows):
    return {row.numpy().tobytes() for row in rows}


def test_tables(rng):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"id": range(3000), "price": rng.random(3000) * 100, "site": rng.choice(["a", "b"], 3000)})
    table["age"] = pd.Series(rng.integers(18, 80, 3000), dtype="Int64").mask(table.id % 7 == 0)
    table["clicked"] = table.price < np.where(table.site == "a", 75, 25)
    os.mkdir("clicks")
    for shard in range(3):
        table[shard::3].to_parquet(f"clicks/part-{shard}.parquet", index=False)
    Path("test.csv").write_text("site,id,age,price\na,1,30,50\nb,2,,50\nnew,3,40,1\n")

    trained, predicted, large = run_python("tables")
    assert len(trained.loader) == len(large.loader) == 2700 // 256
    x = torch.cat([x for x, _, _ in large.loader])
    assert x.mean(0).abs().max() < 0.05 and (x.std(0) - 1).abs().max() < 0.05
    assert predicted.test[:]["site"].tolist() == [1, 2, 0] and predicted.test[:]["age"].tolist() == [30, -1, 40]
    assert predicted.chances[0] > 0.7 and predicted.chances[1] < 0.3
    assert_the_command_packs_the_same("tables", "train.bpk")


def test_activations(rng, base_model):
    from safetensors.torch import save_file

    resid = torch.from_numpy(rng.normal(size=(32, 64, 8))).bfloat16()
    os.mkdir("acts")
    for shard, rows in enumerate(resid.split(16)):
        save_file({"resid": rows}, f"acts/{shard}.safetensors")
        np.save(f"acts/{shard}.npy", rows.float())
    np.save("prompts.npy", prompts := rng.integers(0, 100, (16, 64)))

    stored, pushed = run_python("activations")
    rows, delivered = resid.flatten(0, 1).float(), torch.cat(list(stored.loader))
    assert as_set(delivered) == as_set(rows) and not delivered.equal(rows)
    assert np.array_equal(bl.open("resid=acts/*.npy").flatten()[:]["resid"], rows)
    with torch.no_grad():
        due = base_model(torch.from_numpy(prompts), output_hidden_states=True).hidden_states[1].flatten(0, 1)
    torch.testing.assert_close(pushed.x.sort(0).values, due.sort(0).values)
    assert [int(it["step"]) for it in pushed.optimizer.state.values()] == [3] * 4
    assert_the_command_feeds("activations", 2048)


def test_tokens(rng, base_model):
    stream = rng.integers(0, 100, 16 * 1024 + 500).astype(np.uint16)
    stream.tofile("train.bin")
    os.mkdir("fineweb")
    for name, tokens in {"train_000001": stream[:5000], "train_000002": stream[5000:], "val_000000": stream}.items():
        header = np.zeros(256, np.int32)
        header[:3] = 20240520, 1, len(tokens)
        Path(f"fineweb/fineweb_{name}.bin").write_bytes(header.tobytes() + tokens.tobytes())
    os.mkdir("corpus")
    for name in ("a.bin", "a.idx", "b.bin", "b.idx"):
        shutil.copy(ROOT / f"tests/fixtures/megatron/documents{name[1:]}", f"corpus/{name}")

    trained, resumed, others = run_python("tokens")
    ((inputs, targets),) = resumed.loader
    assert inputs.equal(trained.inputs) and targets.equal(trained.targets)
    windows = torch.from_numpy(stream.astype(np.int64)).unfold(0, 1025, 1024)
    inputs, targets = map(torch.cat, zip(*trained.loader, strict=True))
    assert as_set(torch.cat([inputs, targets], 1)) == as_set(torch.cat([windows[:, :-1], windows[:, 1:]], 1))
    assert others.megatron.windows("tokens", 9)[:]["tokens"].tolist() == [[1, 2, 3, 4, 5, 6, 7, 60000, 9]] * 2
    assert np.array_equal(others.bare[:]["tokens"], stream)
    assert_the_command_feeds("tokens", 16)


def test_fine_tuning(rng, base_model):
    datasets = pytest.importorskip("datasets")
    chats = [rng.integers(1, 100, length).tolist() for length in rng.integers(10, 130, 59)]
    rows = [{"input_ids": it, "attention_mask": [1] * len(it), "labels": [-100] * 4 + it[4:]} for it in chats]
    datasets.Dataset.from_list(rows).save_to_disk("chats")

    padded, packed, large = run_python("fine-tuning")
    due, seen = sorted(row.tolist() for row in padded.train[:]["input_ids"]), []
    for batch in padded.loader:
        ids, mask, labels = batch["input_ids"], batch["attention_mask"], batch["labels"]
        answers = mask & (torch.arange(ids.shape[1]) >= 4)
        assert ids.shape[1] % 8 == 0 and labels.equal(ids.where(answers, -100))
        seen += [row[real].tolist() for row, real in zip(ids, mask, strict=True)]
    assert sorted(seen) == due and len(seen) == 56 and all(row in chats for row in seen)
    (batch,) = large.loader
    ids, positions = batch["input_ids"], batch["position_ids"]
    assert batch["labels"].equal(ids.where(positions >= 4, -100))
    pieces = np.split(ids[ids > 0].numpy(), np.flatnonzero(positions[ids > 0] == 0)[1:])
    assert sorted(it.tolist() for it in pieces) == due
    assert {int(it["step"]) for it in packed.optimizer.state.values()} == {7 + 1}
    assert_the_command_packs_the_same("fine-tuning", "train.bpk")


@pytest.mark.filterwarnings("error:.*is the only class")
def test_images(rng):
    image = pytest.importorskip("PIL.Image")
    for folder, colour, count in [("train/cat", 0, 16), ("train/dog", 2, 16), ("test/dog", 2, 3)]:
        os.makedirs(f"pets/{folder}")
        for number in range(count):
            pixels = rng.integers(0, 100, (64, 66 + number, 3), np.uint8)
            pixels[..., colour] += 150
            image.fromarray(pixels).save(f"pets/{folder}/{number}.jpg")

    trained, evaluated, large = run_python("images")
    for loader in (trained.loader, large.loader):
        ((x, y),) = loader
        assert x.shape == (32, 3, 56, 56) and x.mean((0, 2, 3)).abs().max() < 0.1
        assert (x[:, 2].mean((1, 2)) > 0).long().equal(y) and y.sum() == 16
    assert evaluated.test[:]["labels"].tolist() == [1] * 3 and evaluated.accuracy == 1
    assert_the_command_packs_the_same("images", "pets.bpk")
    assert min(image.open("batch.png").size) > 2 * 56


@pytest.mark.filterwarnings("ignore:.*future.infer_string")
def test_cells(rng):
    anndata = pytest.importorskip("anndata")
    import pandas as pd
    import scipy.sparse

    kinds = np.arange(6400) % 2
    counts = rng.poisson(np.where(np.arange(20) == kinds[:, None], 20, 0.5)).astype(np.float32)
    obs = {"cell_type": np.array(["B", "T"])[kinds], "donor": [f"donor {cell // 1280}" for cell in range(6400)]}
    # anndata 0.12 cannot write the strings of pandas 3.
    with pd.option_context("future.infer_string", False):
        obs, var = pd.DataFrame(obs).rename(index=str), pd.DataFrame(index=[f"G{gene}" for gene in range(20)])
        anndata.AnnData(scipy.sparse.csr_matrix(counts), obs, var).write_h5ad("atlas.h5ad", compression="gzip")
    Path("genes.txt").write_text("G7\nG1\nG0\n")

    trained, large = run_python("cells")
    (held_out,) = set(trained.valid[:]["donor"])
    logs = np.log1p(counts / counts.sum(1, keepdims=True) * 1e4)[np.arange(6400) // 1280 != held_out][:, [7, 1, 0]]
    for loader in (trained.loader, large.loader):
        x = torch.cat([x for x, _ in loader])
        np.testing.assert_allclose(np.sort(x, 0), np.sort((logs - logs.mean(0)) / logs.std(0), 0), atol=1e-4)
    assert np.mean(np.array(trained.predicted) == ["B", "T"] * 640) > 0.9
    assert_the_command_packs_the_same("cells", "train.bpk")


def test_time_series():
    pd = pytest.importorskip("pandas")
    days = pd.date_range(end="2025-03-31", periods=123 + 90)
    rows = [(shop, day, 1000.0 * nth + n, n / 2) for n, day in enumerate(days) for nth, shop in enumerate("abc")]
    pd.DataFrame(rows, columns=["shop", "day", "sales", "price"]).to_parquet("sales.parquet")

    assert not blocks("time-series", "sh")
    for after in run_python("time-series"):
        past, prices, shop, future = map(torch.cat, zip(*after.loader, strict=True))
        stats = {name: after.train.stats(name) for name in ("sales", "price")}
        sales = (torch.cat([past, future], 1).numpy() * stats["sales"].std + stats["sales"].mean).round()
        due = [list(range(1000 * nth + n, 1000 * nth + n + 60)) for nth in range(3) for n in range(64)]
        assert sorted(sales.tolist()) == due and np.array_equal(shop, sales[:, 0] // 1000)
        prices = prices.numpy() * stats["price"].std + stats["price"].mean
        np.testing.assert_allclose(prices, sales[:, 48:] % 1000 / 2, atol=1e-3)


# It starts two tasks on this machine, with the variables that Slurm gives them.
SRUN = """
srun() {
    SLURM_NTASKS=2 SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &
    SLURM_NTASKS=2 SLURM_PROCID=0 SLURM_LOCALID=0 "$@"
    wait $!
}
"""


@pytest.mark.usefixtures("lingering")
def test_several_gpus(rng, monkeypatch):
    x, y = rng.normal(size=(25 * 128, 4)).astype(np.float32), rng.integers(0, 10, 25 * 128)
    os.mkdir("shards")
    for shard, rows in enumerate(np.array_split(np.arange(len(x)), 3)):
        np.save(f"shards/x-{shard}.npy", x[rows])
        np.save(f"shards/y-{shard}.npy", y[rows])
    (script,), (torchrun, sbatch) = blocks("several-gpus", "python"), blocks("several-gpus", "sh")
    Path("train.py").write_text(script)

    def weights_after(code):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            ports = dict.fromkeys(["PET_MASTER_PORT", "MASTER_PORT"], str(probe.getsockname()[1]))
        hosts = dict.fromkeys(["PET_MASTER_ADDR", "PET_LOCAL_ADDR", "SLURMD_NODENAME"], "127.0.0.1")
        others = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        for name, value in (ports | hosts | others).items():
            monkeypatch.setenv(name, value)
        done = shell(code)
        assert done.returncode == 0, done.stderr
        weights = torch.load("model.pt")
        os.remove("model.pt")
        return weights

    # One process that takes both ranks' batches at each step.
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loaders = [bl.Loader((x, y), 64, rank=rank, world_size=2) for rank in range(2)]
    for _ in range(2):
        for batches in zip(*loaders, strict=True):
            rows, labels = map(torch.cat, zip(*batches, strict=True))
            torch.nn.functional.cross_entropy(model(rows), labels).backward()
            optimizer.step()
            optimizer.zero_grad()

    torch.testing.assert_close(weights_after(torchrun), model.state_dict())
    # The last checkpoint is five steps from the end, so a run that resumes from it writes no other.
    written = os.stat("checkpoint.pt").st_mtime_ns
    torch.testing.assert_close(weights_after(SRUN + sbatch), model.state_dict())
    assert os.stat("checkpoint.pt").st_mtime_ns == written
