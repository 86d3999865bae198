"""Forecasts a week of sales from the four before it, for shops that it has not seen, on synthetic data.

python3 examples/forecaster.py
"""

import numpy as np
import torch

import bunchline as bl

CONTEXT, HORIZON = 28, 7


def shops(count: int) -> bl.Dataset:
    """One row for each shop and day. A shop has its own level and weekly pattern, and a promotion lifts its sales."""
    rng = np.random.default_rng(0)
    days = rng.integers(20, 300, count)
    shop, day = np.repeat(np.arange(count), days), np.concatenate([np.arange(each) for each in days])
    promotion = rng.random(len(shop)) < 0.1
    sales = rng.normal(0, 1, count)[shop] + rng.normal(0, 0.7, (count, 7))[shop, day % 7] + 1.5 * promotion
    sales += rng.normal(0, 0.3, len(shop))
    return bl.open({"sales": sales.astype(np.float32), "promotion": promotion, "shop": shop})


def main() -> None:
    torch.manual_seed(0)
    train, valid = (
        part.windows(["sales", "promotion"], CONTEXT + HORIZON, stride=1, groups="shop")
        for part in shops(200).split([0.8, 0.2], groups="shop")
    )
    # Promotions are planned, so the model may see those of the horizon too.
    columns = [bl.col("sales")[:CONTEXT], bl.col("promotion").cast("f32"), bl.col("sales")[CONTEXT:]]
    loader = bl.Loader(train, 256, columns=columns)
    model = torch.nn.Linear(2 * CONTEXT + HORIZON, HORIZON).to(loader.device)
    optimizer = torch.optim.Adam(model.parameters(), 2e-2)
    for _ in range(4):
        for past, promotion, future in loader:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(torch.cat([past, promotion], 1)), future).backward()
            optimizer.step()

    past, promotion, future = next(iter(bl.Loader(valid, len(valid), columns=columns, shuffle=False)))
    forecasts = [model(torch.cat([past, promotion], 1)).detach(), past[:, -1:], past[:, -HORIZON:]]
    ours, last_day, last_week = (float((forecast - future).abs().mean()) for forecast in forecasts)
    print(f"mean absolute error: {ours:.3f}; repeating the last day: {last_day:.3f}, the last week: {last_week:.3f}")
    if ours > 0.8 * min(last_day, last_week):
        raise SystemExit("the model should have beaten the naive forecasts")


if __name__ == "__main__":
    main()
