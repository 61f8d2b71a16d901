"""Last layers that train together equal those that train one at a time."""

import numpy as np
import pytest
import torch

from mlgauntlet.core.learner import Training
from mlgauntlet.defenses.dp_sgd import DpSgd
from mlgauntlet.defenses.dropout import Dropout
from mlgauntlet.defenses.label_smoothing import LabelSmoothing
from mlgauntlet.models.mlp import Linear, Mlp
from mlgauntlet.training.heads import Heads
from mlgauntlet.training.recipe import Recipe
from support import blobs

CPU = torch.device("cpu")
CASES = {
    "two classes": (2, {}, ()),
    "many classes": (5, {}, ()),
    "weight decay": (2, {"weight_decay": 0.1}, ()),
    "momentum": (2, {"optimizer": "sgd", "momentum": 0.9}, ()),
    "rmsprop": (2, {"optimizer": "rmsprop"}, ()),
    "a schedule": (2, {"schedule": "cosine", "final_lr": 0.01, "warmup": 0.2}, ()),
    "another loss": (2, {}, (LabelSmoothing(),)),
}


@pytest.fixture
def steps_of_heads(monkeypatch):
    steps, forward = [], Heads.forward
    monkeypatch.setattr(Heads, "forward", lambda *given: steps.append(1) or forward(*given))
    return steps


def variants():
    """Forty common records, and three of each model's own."""
    return [np.array([*range(40), *range(40 + 3 * at, 43 + 3 * at)]) for at in range(4)]


@pytest.mark.parametrize(("classes", "settings", "defenses"), CASES.values(), ids=CASES)
def test_together_equals_alone(classes, settings, defenses, float64, steps_of_heads):
    data = blobs(60, classes=classes, spread=4)
    training = Training(lr=0.05, epochs=4, batch_size=8, **settings)
    learner = Recipe(data, Linear(), training, defenses).learner
    alone = [learner.fit(data, [own], [7], CPU)[0] for own in variants()]
    assert not steps_of_heads
    together = learner.fit(data, variants(), [7] * 4, CPU)
    assert steps_of_heads
    for first, second in zip(alone, together, strict=True):
        for name, weights in first.state().items():
            np.testing.assert_allclose(second.state()[name], weights, atol=1e-7)
    assert not np.allclose(*(each.state()["1.weight"] for each in together[:2]), atol=1e-3)


@pytest.mark.parametrize(
    ("model", "defenses", "seeds"),
    [
        (Linear(), (), [0, 1, 2, 3]),
        (Mlp(hidden=[4]), (), [7] * 4),
        (Mlp(hidden=[4]), (Dropout(),), [7] * 4),
        (Linear(), (DpSgd(noise=1.0),), [7] * 4),
    ],
    ids=["other seeds", "a hidden layer", "dropout", "dp-sgd"],
)
def test_what_is_no_plain_head_trains_as_usual(model, defenses, seeds, steps_of_heads):
    data = blobs(60, classes=2)
    learner = Recipe(data, model, Training(epochs=1), defenses).learner
    assert len(learner.fit(data, variants(), seeds, CPU)) == 4
    assert not steps_of_heads
