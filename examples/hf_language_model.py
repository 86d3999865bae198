"""Trains a tiny GPT-2 with the Trainer of transformers, on windows of a token file. It downloads nothing.

    python examples/hf_language_model.py FOLDER
    torchrun --nproc-per-node 2 examples/hf_language_model.py FOLDER

Checkpoints go to FOLDER. A run that is stopped and started again goes on from the last one, with the same batches.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint

import bunchline as bl
import bunchline.hf

VOCABULARY, CONTEXT = 64, 32


def write_tokens(path: Path) -> None:
    """Stands in for a tokenised corpus. Each token is one or two past the one before it."""
    steps = np.random.default_rng(0).integers(1, 3, 200_000)
    (steps.cumsum() % VOCABULARY).astype(np.uint16).tofile(path)


def train(folder: Path, steps: int) -> tuple[float, float]:
    """Returns the validation loss of the untrained model and of the trained one."""
    args = transformers.TrainingArguments(
        str(folder),
        max_steps=steps,
        learning_rate=1e-2,
        gradient_accumulation_steps=2,
        save_steps=50,
        save_total_limit=2,
        report_to="none",
        use_cpu=not torch.cuda.is_available(),
    )
    path = folder / "tokens.bin"
    with args.main_process_first():
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_tokens(path)
    training, validation = bl.raw(path, "u16").windows("tokens", CONTEXT).split([0.98, 0.02])
    # The model shifts its labels itself. The column is read once, and stays u16 until a batch is gathered.
    tokens = bl.col("tokens").cast("i64")
    columns = {"input_ids": tokens, "labels": tokens}

    transformers.set_seed(0)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_positions=CONTEXT, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    trainer = bunchline.hf.Trainer(
        transformers.GPT2LMHeadModel(config),
        args,
        train_dataset=bl.Loader(training, 16, columns=columns),
        eval_dataset=bl.Loader(validation, 64, columns=columns, shuffle=False),
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train(resume_from_checkpoint=get_last_checkpoint(folder))  # type: ignore[no-untyped-call, unused-ignore]
    return before, trainer.evaluate()["eval_loss"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    before, after = train(options.folder, options.steps)
    print(f"validation loss: {before:.2f} untrained, {after:.2f} trained; the best possible is {np.log(2):.2f}")
