"""Trains a tiny language model on paragraphs twice: padded in buckets, and packed.

python3 examples/fine_tune.py                         # bytes of this project's manual; nothing is downloaded
python3 examples/fine_tune.py --model NAME notes.txt  # fine-tunes a pretrained model on your text
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import bunchline as bl

LENGTH = 128
# Attention over the longest tables would take most of the time.
LONGEST = 256


def paragraphs(paths: list[Path], pretrained: str | None) -> bl.Dataset:
    texts = [text for path in paths for text in path.read_text("utf-8").split("\n\n") if len(text) > 8]
    if pretrained:
        rows = transformers.AutoTokenizer.from_pretrained(pretrained)(texts)["input_ids"]
    else:
        rows = [np.frombuffer(text.encode(), np.uint8) for text in texts]
    return bl.open({"ids": bl.ragged([row[:LONGEST] for row in rows])})


def new_model(pretrained: str | None) -> Any:
    torch.manual_seed(0)
    if pretrained:
        return transformers.AutoModelForCausalLM.from_pretrained(pretrained)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model("llama", vocab_size=256, **sizes)
    )


def padded(data: bl.Dataset, **settings: Any) -> bl.Loader:
    ids = bl.col("ids").pad("longest", multiple=8)
    columns = {"input_ids": ids.cast("i64"), "attention_mask": ids.mask(), "labels": ids.lm_labels()}
    return bl.Loader(data, 4, columns=columns, **settings)


def packed(data: bl.Dataset) -> bl.Loader:
    """The model tells the pieces apart by their positions, and only if it gets no attention mask."""
    rows, ids = data.pack_sequences("ids", LENGTH), bl.col("ids")
    print(rows.packing)
    columns = {"input_ids": ids.cast("i64"), "position_ids": "position_ids", "labels": ids.lm_labels()}
    return bl.Loader(rows, 8, columns=columns)


def held_out_loss(model: Any, loader: bl.Loader) -> float:
    model.eval()
    with torch.no_grad():
        sums = [(float(model(**batch).loss), int((batch["labels"][:, 1:] != -100).sum())) for batch in loader]
    return sum(loss * tokens for loss, tokens in sums) / sum(tokens for _, tokens in sums)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", nargs="*", type=Path, default=sorted(Path(__file__).parent.parent.glob("docs/*.md")))
    parser.add_argument("--model", help="a pretrained causal language model, by its name or folder")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()

    # Splitting before packing keeps the pieces of a paragraph on one side.
    train, valid = paragraphs(options.text, options.model).split([0.95, 0.05])
    held_out = padded(valid, shuffle=False)
    for name, loader in {"padded": padded(train, bucket="ids"), "packed": packed(train)}.items():
        model = new_model(options.model).to(loader.device)
        optimizer = torch.optim.AdamW(model.parameters(), 5e-5 if options.model else 1e-2)
        before = held_out_loss(model, held_out)
        model.train()
        for batch in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), options.steps):
            optimizer.zero_grad()
            # With a key-value cache, transformers would let each piece attend to those before it.
            model(**batch, use_cache=False).loss.backward()
            optimizer.step()
        print(f"{name}: held-out loss from {before:.3f} to {held_out_loss(model, held_out):.3f}")


if __name__ == "__main__":
    main()
