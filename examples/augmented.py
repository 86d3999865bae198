"""Trains a small convolutional network on Fashion-MNIST, with and without augmentation, and prints both accuracies.

    python examples/augmented.py [FOLDER] [--rows N] [--epochs N]

It takes few images by default, which is quick on a CPU, and is where a network learns its training set by heart.
`BUNCHLINE_DEVICE=cpu` or `cuda` chooses the device.
"""

import argparse
from pathlib import Path

import torch
from fashion_mnist import read
from torch import nn

import bunchline as bl

LABELS = bl.col("y").cast("i64")


def trained(loader: bl.Loader, epochs: int) -> nn.Module:
    torch.manual_seed(0)
    layers: list[nn.Module] = [nn.Unflatten(1, (1, 28))]
    for narrow, wide in [(1, 16), (16, 32)]:
        layers += [nn.Conv2d(narrow, wide, 3, padding=1, bias=False), nn.MaxPool2d(2), nn.BatchNorm2d(wide), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.AdamW(model.to(loader.device).parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=epochs * len(loader))
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(x), y))
            optimizer.step()
            schedule.step()
    return model.eval()


def accuracy(model: nn.Module, data: bl.Dataset, images: bl.Col) -> float:
    loader = bl.Loader(data, 500, columns=[images, LABELS], shuffle=False)
    with torch.no_grad():
        return sum(int((model(x).argmax(1) == y).sum()) for x, y in loader) / len(data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--rows", type=int, default=4000, help="training images, up to 60000")
    parser.add_argument("--epochs", type=int, default=30)
    args = parser.parse_args()
    train, test = read(args.folder, "train").take(range(args.rows)), read(args.folder, "t10k")
    stats = train.stats("x", pool="all")
    plain = bl.col("x").normalize(stats)
    augmented = bl.col("x").random_crop(28, pad=1).random_flip(alternate=True).normalize(stats).cutout(8)
    for name, images in {"plain": plain, "augmented": augmented}.items():
        model = trained(bl.Loader(train, 100, columns=[images, LABELS]), args.epochs)
        print(f"{name:10} train {accuracy(model, train, plain):.3f}  test {accuracy(model, test, plain):.3f}")


if __name__ == "__main__":
    main()
