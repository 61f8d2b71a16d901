import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mlgauntlet.perturb.ascent import log_odds, slope
from mlgauntlet.perturb.regions import Additions, L2Ball, LinfBall

BALLS = st.sampled_from([(LinfBall, torch.inf), (L2Ball, 2)])


def drawn(seed, *shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


@given(
    BALLS, st.floats(0.004, 3), st.integers(0, 99), st.booleans(), st.sampled_from([1e-30, 1e30])
)
def test_no_step_leaves_the_ball_or_the_pixels_range(ball, radius, seed, eight_bit, scale):
    region, order = ball[0](radius, 0, 1, eight_bit), ball[1]
    origins = (drawn(seed, 5, 2, 4, 3) * 400 - 70).round().clamp(0, 255) / 255
    points = region.start(origins, torch.Generator().manual_seed(seed))
    for step in range(3):
        gradient = scale * (drawn(seed + step, *origins.shape) - 0.5)
        points = region.step(points, gradient, origins, radius)
        saved = region.saved(points, origins)
        lengths = (saved.double() - origins).flatten(1).norm(order, dim=1)
        assert lengths.max() <= radius + 1e-5
        assert 0 <= saved.min() <= saved.max() <= 1
        assert region.holds(saved, origins).all()
    assert not torch.equal(points, origins)
    assert torch.equal(saved, (saved * 255).round() / 255 if eight_bit else points)


@pytest.mark.parametrize(("ball", "dual"), [(LinfBall, 1), (L2Ball, 2)])
@pytest.mark.parametrize("scale", [1e-30, 1])
def test_a_full_step_reaches_a_linear_functions_highest_point(ball, dual, scale):
    origins, weights = drawn(0, 4, 9), drawn(1, 4, 9) - 0.5
    gain = ((ball(0.3).step(origins, scale * weights, origins, 0.3) - origins) * weights).sum(1)
    torch.testing.assert_close(gain, 0.3 * weights.norm(dual, dim=1))


def test_eight_bits_keep_every_whole_level_that_fits():
    origins = torch.full((1, 4), 100 / 255)
    for radius, levels in [(8 / 255, 8), (0.05, 12)]:
        saved = LinfBall(radius, 0, 1, True).saved(origins + radius, origins)
        assert (saved * 255).round().tolist() == [[100 + levels] * 4]


def test_additions_take_the_best_permitted_bits_that_help():
    origins = torch.tensor([[1.0, 0, 0, 0, 0], [0, 0, 0, 0, 0]])
    gradient = torch.tensor([[9.0, 8, 1, 2, 3], [1, 8, -1, -2, 0]])
    region = Additions(2, addable=(0, 2, 3, 4))
    points = region.step(origins, gradient, origins, 5)
    assert points.tolist() == [[1, 0, 0, 1, 1], [1, 0, 0, 0, 0]]
    assert torch.equal(region.step(points, gradient, origins, 1), points)
    cheats = torch.tensor([[0.0, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 0, 1, 1, 1], [1, 0, 0.5, 0, 0]])
    assert not region.holds(cheats, origins[:1].expand(4, 5)).any()


def test_the_log_odds_climb_as_the_cross_entropy_does_even_where_that_underflows():
    points, weights = drawn(0, 6, 5), drawn(1, 5, 3)
    labels, unit = (points @ weights).argmax(1), L2Ball(1).unit

    def loss(logits, labels):
        return torch.nn.functional.cross_entropy(logits, labels, reduction="none")

    def gradient(objective, scale):
        return slope(lambda x: scale * x @ weights, points, labels, objective)[1]

    torch.testing.assert_close(unit(gradient(log_odds, 1)), unit(gradient(loss, 1)))
    assert not gradient(loss, 1e6).any()
    assert gradient(log_odds, 1e6).all()
