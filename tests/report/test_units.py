import math

import pytest

from mlgauntlet.metrics.intervals import Estimate, counted, exactly
from mlgauntlet.report.seeds import over_seeds
from mlgauntlet.report.summary import figure_of


def ranged(value, low=math.nan, high=math.nan):
    return Estimate(value, low, high, 10)


def averaged(metric, *estimates):
    return over_seeds([{"metric": metric, **each._asdict()} for each in estimates])


@pytest.mark.parametrize(
    ("metric", "estimate", "value", "interval"),
    [
        ("training_loss", ranged(0.012345, 0.01, 1.5), "0.0123", "0.0100–1.50"),
        ("pixel_distance", ranged(1234.5, 0, 99.96), "1230", "0–100"),
        ("certified_loss", ranged(2.5, 2.4999, 2.5), "2.50", ""),
        ("accuracy_loss", ranged(0.25, -0.1, 0.5), "25.0%", "-10.0 to 50.0"),
        ("psnr", ranged(28.31, 27, math.inf), "28.3 dB", "27.0–∞"),
        ("psnr", exactly(math.inf, 1), "∞ dB", ""),
        ("accuracy_change", ranged(-0.0021, -0.005, 0.001), "-0.21 pt", "-0.50 to +0.10"),
        ("accuracy_change", ranged(-1e-9), "+0.00 pt", ""),
        ("successes", exactly(1098, 1), "1098", ""),
        ("already_wrong_targets", exactly(0, 1), "0", ""),
        ("steps", exactly(1_000_000, 1), "1000000", ""),
        ("success_rate", counted(1099, 1099), "100.0%", "99.7–100.0"),
        ("success_rate", counted(1098, 1099), "99.9%", "99.5–100.0"),
        ("success_rate", counted(99_999, 100_000), "99.999%", "99.994–100.000"),
        ("confidence", ranged(0.5), "50.0%", ""),
        ("poison_caught", counted(0, 0), "undefined", ""),
    ],
)
def test_a_figure_is_shown_in_the_unit_that_its_name_tells(metric, estimate, value, interval):
    shown = figure_of(metric, estimate)
    assert (shown.value, shown.interval) == (value, interval)


@pytest.mark.parametrize(
    ("metric", "values", "low", "high"),
    [
        ("test_error", [0.1, 0.9], 0, 1),
        ("accuracy_change", [-0.02, -0.01], -0.0785, 0.0485),
        ("feature_distance", [2, 4], 0, 15.7062),
        ("signed_distance", [-2, -4], -15.7062, 9.7062),
        ("psnr", [30, 31], 24.1469, 36.8531),
    ],
)
def test_a_mean_over_seeds_is_held_to_its_units_range(metric, values, low, high):
    found = averaged(metric, *map(ranged, values))
    assert found[:3] == pytest.approx((sum(values) / 2, low, high), abs=1e-4)


def test_an_unchanged_image_in_one_seed_leaves_the_mean_without_an_interval():
    assert figure_of("psnr", averaged("psnr", ranged(30), ranged(math.inf))).interval == ""
