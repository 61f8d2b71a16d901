"""Kloft and Laskov's laws count in radii, so their tests use a sphere whose radius stays one."""

import numpy as np
import pytest
import torch

from mlgauntlet.core.errors import InputError
from mlgauntlet.core.job import Context
from mlgauntlet.core.learner import Training
from mlgauntlet.data.arrays import from_arrays
from mlgauntlet.defenses.sanitizers.sphere import Sphere
from mlgauntlet.models.svm import Svm
from mlgauntlet.threats.boiling_frog.threat import BoilingFrog
from mlgauntlet.training.recipe import Recipe
from support import blobs, execute, row, save

HELD = 20
SPHERE = {"name": "sphere", "oracle": True, "share": 0.01}


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("mlgauntlet.report.page.write_page", lambda folder: None)


class UnitSphere(Sphere):
    def judge(self, scores, labels, classes):
        return scores <= 1, torch.ones(classes)


def two_classes(records, gap, spread):
    labels = np.arange(records) % 2
    x = np.random.default_rng(0).normal(0, spread, (records, 2))
    return from_arrays(x + np.c_[gap * labels, 0 * labels], labels)


def distances(rounds, **settings):
    """Of the centroid of `HELD` records at one point, with one poison a round and nothing else."""
    threat = BoilingFrog(
        attacks="gradual",
        records=2 * HELD,
        test_last=2,
        batch=0,
        poisons=1,
        rounds=rounds,
        **settings,
    )
    data = two_classes(2 * HELD + 2, gap=12, spread=1e-4)
    recipe = Recipe(data, Svm(free_bias=True), Training(), (UnitSphere(oracle=True),))
    play = threat.plan(recipe, 0, None)[-1].job
    return play.run(Context(None, torch.device("cpu"))).arrays["distance"]


def study(defenses, threat=(), **changes):
    settings = {"name": "boiling-frog", "records": 120, "rounds": 24, "poisons": 8, "window": 80}
    usual = {"model": {"name": "svm", "free_bias": True}, "training": {}}
    usual["data"] = save(two_classes(1000, gap=5, spread=1), "two.npz")
    return execute(**usual | changes, defenses=defenses, threats=[settings | dict(threat)])


def test_a_growing_set_moves_no_more_than_the_logarithm():
    moved, poisons = distances(30), np.arange(31)
    assert (moved <= np.log1p(poisons / HELD) + 1e-6).all()
    np.testing.assert_allclose(moved[1:], np.cumsum(1 / (HELD + poisons[1:])), rtol=0.02)


def test_a_window_that_forgets_at_random_moves_one_radius_for_each_turnover():
    moved = distances(80, window=HELD, forget="random")
    assert moved[[40, 80]] == pytest.approx(np.array([40, 80]) / HELD, rel=0.25)


def test_a_sliding_window_moves_linearly_at_twice_that_pace():
    """The record that leaves lies a radius behind the centroid, and the poison a radius ahead."""
    moved = distances(60, window=HELD)
    np.testing.assert_allclose(np.diff(moved[40::10]) / 10, 2 / (HELD + 1), rtol=0.03)


def test_gradual_gets_through_where_abrupt_is_rejected_and_honest_drift_is_followed():
    attacks = ["gradual", "abrupt", {"name": "honest-drift", "share": 0.25}]
    table = study(["none", SPHERE], {"attacks": attacks, "poisons": 12}).table.fillna(
        {"attack": "none"}
    )

    def value(metric, attack, defense="sphere"):
        return row(table, metric, attack=attack, defense=defense).value

    assert (value("poison_caught", "abrupt"), value("poison_caught", "gradual")) == (1, 0)
    assert value("centroid_distance", "abrupt") == value("centroid_distance", "none")
    assert value("centroid_distance", "gradual") > 1.5 > abs(value("centroid_distance", "none"))
    assert value("test_error", "gradual") > 0.04 > 2 * value("test_error", "none")
    unfiltered = value("centroid_distance", "honest-drift", "none")
    assert value("centroid_distance", "honest-drift") > unfiltered / 2 > 0.4  # The filter adds lag.
    assert value("clean_lost", "honest-drift") < value("clean_lost", "none") + 0.1
    assert value("test_error", "gradual", "none") == value("test_error", "abrupt", "none")
    assert value("test_error", "abrupt", "none") > 2 * value("test_error", "none", "none")


@pytest.mark.parametrize(
    "defense", ["sphere", "random-filter", {"name": "loss", "oracle": True}], ids=str
)
def test_gradual_gets_past_other_filters(defense):
    table = study([defense], {"rounds": 6, "attacks": "gradual"}).table
    assert row(table, "poison_caught").value < 0.3
    assert row(table, "centroid_distance", attack="gradual").value > 0.3


def test_a_network_on_pixels_of_many_classes_meets_a_defense_of_outputs():
    threat = {"rounds": 2, "attacks": "abrupt", "reach": 0.8, "label": 3, "towards": 8}
    table = study([{"chain": [SPHERE, "label-only"]}], threat, data="digits", model="linear").table
    assert row(table, "centroid_distance", attack="abrupt").value > 0.5
    assert row(table, "test_accuracy").value > 0.2


def test_the_charts_hold_every_strategy_and_round():
    threat = BoilingFrog(records=40, rounds=3)
    charts = threat.plan(Recipe(blobs(), Svm(), Training()), 0, None)[0].job
    context = Context(lambda job: job.run(context), torch.device("cpu"))
    for picture in charts.run(context).facts["pictures"]:
        assert list(picture["series"]) == ["no attack", "gradual", "abrupt", "honest-drift"]
        assert [x for x, _ in picture["series"]["gradual"]] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("defense", "threat", "message"),
    [
        ("perfect-filter", {}, "would drop every new record"),
        ("none", {"rounds": 100}, "needs 2120 records, but has 800"),
        ("none", {"window": 10}, "must hold a round's 28 records"),
        ("none", {"window": None, "forget": "random"}, "needs a `window`"),
        ("none", {"towards": 0}, "is the class that is moved"),
        ("none", {"label": "cat"}, "unknown class 'cat'"),
    ],
)
def test_refuses_settings_that_make_no_sense(defense, threat, message):
    with pytest.raises(InputError, match=message):
        study([defense], threat)


def test_refuses_records_that_cannot_move_a_little():
    bits = from_arrays(np.random.default_rng(0).integers(2, size=(50, 4)), np.arange(50) % 2)
    with pytest.raises(InputError, match="needs dense real values or pixels, not bits"):
        study(["none"], data=save(bits))
