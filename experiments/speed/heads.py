"""Retraining 1,099 last layers together, against a plain PyTorch loop over them.

Each has the 1,600 clean dog-fish features and one more record with the wrong label. The loop keeps
its data in one tensor and uses fused Adam; it is timed on a few heads, whose outputs must agree.
"""

import json
import time

import numpy as np
import torch

from mlgauntlet.core.keys import derive_seed
from mlgauntlet.core.learner import Training
from mlgauntlet.data.dogfish import DogFish
from mlgauntlet.models.mlp import Linear
from mlgauntlet.training.recipe import Recipe

CLEAN, HEADS, LOOPED, ROUNDS = 1600, 1099, 6, 2
TRAINING = Training(lr=0.01, epochs=100, batch_size=32)
CPU = torch.device("cpu")


def together(learner, data, members):
    size = learner.variants_limit(CPU)
    packs = np.array_split(members, -(-HEADS // size))
    return [head for pack in packs for head in learner.fit(data, list(pack), [0] * len(pack), CPU)]


def alone(network, x, y):
    optimizer = torch.optim.Adam(network.parameters(), TRAINING.lr, fused=True)
    order = torch.Generator().manual_seed(derive_seed(0, "order"))
    cuts = list(range(TRAINING.batch_size, len(y) - 1, TRAINING.batch_size))
    for _ in range(TRAINING.epochs):
        for batch in torch.randperm(len(y), generator=order).tensor_split(cuts):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimizer.step()
    return network


def main():
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    clean = DogFish(size=299, extractor="inception_v3.tv_in1k").load()
    flipped = np.arange(CLEAN, CLEAN + HEADS)
    data = clean.poisoned(clean.x[flipped], 1 - clean.y[flipped])
    members = np.array([[*range(CLEAN), len(clean) + head] for head in range(HEADS)])
    learner = Recipe(clean, Linear(), TRAINING).learner
    learner.fit(data, [members[0, -40:]], [0], CPU)  # Imports Lightning.
    x, y = torch.from_numpy(data.x), torch.from_numpy(data.y)
    ours, loop = [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        heads = together(learner, data, members)
        ours.append(time.perf_counter() - start)
        start = time.perf_counter()
        looped = [alone(learner.build(0), x[own], y[own]) for own in members[:LOOPED]]
        loop.append((time.perf_counter() - start) * HEADS / LOOPED)
    agree = [
        (a(x).argmax(1) == b(x).argmax(1)).double().mean()
        for a, b in zip(heads, looped, strict=False)
    ]
    seconds = {"ours": min(ours), "loop": min(loop), "ratio": min(loop) / min(ours)}
    print(json.dumps(seconds | {"labels_that_agree": float(min(agree))}))


if __name__ == "__main__":
    main()
