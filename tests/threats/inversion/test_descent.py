"""The batched descent and its fast paths, against the paper's loop on one class at a time."""

import numpy as np
import pytest
import torch
from torch import nn

from mlgauntlet.core.defense import Deployment
from mlgauntlet.core.oracle import Oracle
from mlgauntlet.data.arrays import from_arrays
from mlgauntlet.defenses.rounding import Rounding
from mlgauntlet.models.cnn import Cnn
from mlgauntlet.models.dae import Dae
from mlgauntlet.models.mlp import Linear, Mlp
from mlgauntlet.threats.inversion.black_box import MiFaceBlackBox, MiFaceBlackBoxLog
from mlgauntlet.threats.inversion.dense_start import dense_start
from mlgauntlet.threats.inversion.descent import Descent, doubt, surprise
from mlgauntlet.threats.inversion.latent import MiFaceLatentLog
from mlgauntlet.threats.inversion.mi_face import MiFace, invert
from mlgauntlet.threats.inversion.probe import Probe

pytestmark = pytest.mark.usefixtures("float64")

SHAPE, LABELS = (1, 6, 5), torch.arange(4)
MODELS = {
    "linear": Linear(),
    "mlp": Mlp(hidden=[24], activation="sigmoid"),
    "wide": Mlp(hidden=[40], activation="tanh"),
    "dae": Dae(hidden=[20, 8]),
    "cnn": Cnn(channels=[3], hidden=[], activation="tanh"),
}


def network(name, classes=4):
    """With weights large enough that it can be sure of a class."""
    torch.manual_seed(0)
    like = from_arrays(np.full((classes, *SHAPE), 0.5), np.arange(classes))
    built = MODELS[name].build(like).eval()
    with torch.no_grad():
        for weights in built.parameters():
            weights.mul_(6)
    return built


def one_class(model, label, descent, cost):
    def confidence(x):
        return model(x[None]).softmax(1)[0, label]

    x = torch.zeros(SHAPE)
    seen = [(confidence(x).item(), x)]
    while len(seen) <= descent.steps:
        x = x - descent.lr * torch.func.grad(lambda x: cost(confidence(x)))(x).detach()
        p, last = confidence(x).item(), [each for each, _ in seen[-descent.patience :]]
        seen.append((p, x))
        if p >= descent.confidence or (len(last) == descent.patience and p <= min(last)):
            break
    return max(seen[1:], key=lambda each: each[0])[1], len(seen) - 1


def probe_of(model, defenses=(), budget=10**6, fast=True):
    deployment = Deployment(torch.Generator(), torch.ones(4) / 4)
    oracle = Oracle(torch.no_grad()(model), defenses, deployment)
    return Probe(oracle, budget, dense_start(model) if fast else None), oracle


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("cost", "plainly"), [(doubt, lambda p: 1 - p), (surprise, lambda p: -p.log())]
)
def test_a_batch_equals_one_class_at_a_time(name, cost, plainly):
    model, descent = network(name), Descent(steps=15, patience=3, confidence=0.8, lr=0.2)
    found = invert(model, LABELS, SHAPE, descent, cost=cost)
    images, steps = zip(*(one_class(model, y, descent, plainly) for y in LABELS), strict=True)
    assert found.steps.tolist() == list(steps)
    torch.testing.assert_close(found.points, torch.stack(images))


def test_finished_classes_leave_the_batch():
    model, sizes = network("linear"), []
    found = invert(lambda x: sizes.append(len(x)) or model(x), LABELS, SHAPE)
    assert len(set(found.steps.tolist())) > 1
    assert sum(sizes) == len(LABELS) + found.steps.sum()
    assert (found.confidence >= 0.99).all()
    assert not found.stalled.any()


def test_the_first_step_on_two_classes_is_along_the_difference_of_the_weight_rows():
    model = network("linear", classes=2)
    first, second = invert(model, [0, 1], SHAPE, Descent(steps=1)).points.flatten(1)
    difference = model[1].weight[0] - model[1].weight[1]
    assert torch.cosine_similarity(first, difference, 0).item() == pytest.approx(1)
    assert torch.cosine_similarity(second, difference, 0).item() == pytest.approx(-1)


def test_the_papers_cost_stalls_on_an_unlikely_class_and_the_logarithm_does_not():
    model, descent = network("linear"), Descent(patience=5)
    model[1].bias.data[0] = -60
    assert invert(model, LABELS, SHAPE, descent).stalled.tolist() == [True, False, False, False]
    assert (invert(model, LABELS, SHAPE, descent, cost=surprise).confidence >= 0.99).all()


def test_a_step_that_overshoots_stalls_and_the_best_iterate_is_kept():
    def peak(x):
        return torch.stack([-(x - 1).square().sum(1), torch.zeros(len(x))], 1)

    found = invert(peak, [0], (1,), Descent(patience=2, lr=2.0), cost=surprise)
    assert found.stalled.item()
    assert found.points.item() == pytest.approx(4 * torch.tensor(1.0).sigmoid().item())


def test_a_users_module_is_left_as_it_was():
    model = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(30, 9), nn.ReLU(True))
    first, second = (invert(model, [0, 1], SHAPE, Descent(steps=3)).points for _ in range(2))
    assert torch.equal(first, second)
    assert all(layer.training for layer in model.modules())
    assert all(weights.grad is None for weights in model.parameters())


def test_clipping_keeps_every_pixel_in_range():
    images = MiFace(clip=True, lr=5.0).reconstruct(network("linear"), LABELS, SHAPE).points
    assert (images.min(), images.max()) == (0, 1)


def test_a_blur_smooths_each_image_alone():
    model = network("linear")
    sharp, smooth = (MiFace(blur=b).reconstruct(model, LABELS, SHAPE).points for b in (0.0, 2.0))
    torch.testing.assert_close(smooth.mean((2, 3)), sharp.mean((2, 3)))
    assert (smooth.std((2, 3)) < sharp.std((2, 3)) / 2).all()


@pytest.mark.parametrize("name", ["linear", "mlp", "dae"])
def test_answers_around_an_image_equal_those_to_each_nudged_image(name):
    model, image, rounding = network(name), torch.rand(SHAPE), [Rounding(step=0.005)]
    assert dense_start(model)
    (fast, counted), (plain, _) = (probe_of(model, rounding, fast=each) for each in (True, False))
    torch.testing.assert_close(fast.around(image, 0.5), plain.around(image, 0.5))
    assert counted.queries == image.numel()


@pytest.mark.parametrize(
    ("attack", "cost"), [(MiFaceBlackBox, doubt), (MiFaceBlackBoxLog, surprise)]
)
@pytest.mark.parametrize("name", ["mlp", "cnn"])
def test_small_nudges_find_what_the_gradient_does_within_the_budget(name, attack, cost):
    model, budget = network(name), 3 * 31 + 1
    probe, oracle = probe_of(model)
    found = attack(nudge=1e-7, queries=budget + 30, confidence=1.0).reconstruct(
        probe, LABELS, SHAPE
    )
    assert oracle.queries == len(LABELS) * budget
    if name == "mlp":  # On a black image, max-pooling's ties leave a CNN with no one gradient.
        expected = invert(model, LABELS, SHAPE, Descent(steps=3, confidence=1.0), cost=cost)
        torch.testing.assert_close(found.points, expected.points, atol=1e-5, rtol=1e-4)


def test_a_probe_refuses_to_go_over_its_budget():
    probe, oracle = probe_of(network("linear"), budget=59)
    probe.around(torch.zeros(SHAPE), 1.0)
    with pytest.raises(ValueError, match="budget of 59"):
        probe.around(torch.zeros(SHAPE), 1.0)
    assert oracle.queries == 30


def test_rounding_blinds_a_small_nudge_but_not_a_large_one():
    model = network("linear")
    small, large = (
        MiFaceBlackBox(nudge=nudge, steps=5).reconstruct(
            probe_of(model, [Rounding(step=0.05)])[0], LABELS, SHAPE
        )
        for nudge in (1e-6, 5.0)
    )
    assert small.stalled.all()
    assert not small.points.any()
    assert (model(large.points).softmax(1).diag() > model(small.points).softmax(1).diag()).all()


def test_a_latent_step_is_decoded_cleaned_and_encoded():
    model, attack = network("dae"), MiFaceLatentLog(steps=1, lr=2.0)
    stepped = invert(model.head, LABELS, (8,), attack, cost=surprise).points
    with torch.no_grad():
        decoded = model.decode(stepped)
        cleaned = torch.from_numpy(np.stack([attack._clean(each) for each in decoded.numpy()]))
        expected = model.decode(model.encoder()(cleaned))
    assert not torch.allclose(cleaned, decoded, atol=0.01)
    torch.testing.assert_close(attack.reconstruct(model, LABELS, SHAPE).points, expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_cleaning_removes_noise_and_keeps_the_picture(channels):
    picture = np.tile(np.where(np.arange(14) < 5, 0.2, 0.8), (channels, 9, 1))
    noisy = picture + np.random.default_rng(0).normal(0, 0.02, picture.shape)
    smooth = MiFaceLatentLog(sharpening=0.0)._clean(noisy)
    assert np.abs(smooth - picture).mean() < np.abs(noisy - picture).mean() / 2
    assert np.ptp(MiFaceLatentLog()._clean(picture)) > np.ptp(picture)
