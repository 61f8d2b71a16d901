"""The budget, the domain, and what the attacker gets to see."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse

import mlgauntlet
from mlgauntlet.core.data import Data
from mlgauntlet.data.domain import as_records
from mlgauntlet.study.plan import Plan
from support import blobs, execute, row, save, tiny_study

ATTACKS = """
import numpy as np, torch
from mlgauntlet.threats.poisoning.attack import PoisoningAttack, Poisons

class Greedy(PoisoningAttack):
    def craft(self, scene):
        return Poisons(scene.train.inputs(np.arange(scene.count + 1)), np.zeros(scene.count + 1))

class Broken(PoisoningAttack):
    def craft(self, scene):
        return Poisons(torch.full((scene.count, 20), torch.nan), np.zeros(scene.count, int))

class Unlabelled(PoisoningAttack):
    def craft(self, scene):
        return Poisons(torch.zeros(scene.count, 20), np.full(scene.count, -1))
"""


def poisoning(defenses="none", **changes):
    threat = {"name": "poisoning", "fraction": 0.2} | changes
    data = save(blobs(300, classes=2, spread=2), "two.npz")
    return {"data": data, "model": "svm", "training": {}, "defenses": defenses, "threats": [threat]}


def stage(**changes):
    plan = Plan(mlgauntlet.Study(**tiny_study(**poisoning(**changes))))
    damage = plan.jobs[-1]
    return [each.indices() for each in (damage.poison.train, damage.poison.aim, damage.fit.queries)]


def test_poison_raises_the_error_and_a_perfect_filter_undoes_it():
    table = execute(**poisoning(["none", "perfect-filter"], fraction=1.0, aim="test")).table
    clean = row(table[table.attack.isna()], "test_error", defense="none").value
    attacked = table[table.attack == "label-flip"]
    assert row(attacked, "test_error", defense="none").value > clean + 0.2
    assert "knew the test records" in row(attacked, "test_error", defense="none").note
    filtered = attacked[attacked.defense == "perfect-filter"].set_index("metric")
    assert filtered.value.to_dict() == {"test_error": clean, "poison_caught": 1, "clean_lost": 0}
    assert set(filtered.scope) == {"oracle"}


def test_the_attacker_sees_the_test_records_only_when_told():
    train, aim, test = stage()
    assert np.array_equal(aim, train)
    assert not np.isin(test, train).any()
    train, aim, test = stage(records=50, aim=70)
    assert (len(train), len(aim), len(np.unique([*train, *aim, *test]))) == (50, 70, 180)
    assert np.array_equal(*stage(aim="test")[1:])


def test_poisons_are_crafted_once_for_all_defenses():
    execute(**poisoning())
    done = execute(**poisoning(["none", "sphere"]))
    assert (done.models_trained, done.jobs["run"]) == (2, 4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Greedy", "must return 48 poisons"), ("Broken", "NaN"), ("Unlabelled", "no class's number")],
)
def test_an_attack_that_breaks_the_rules_has_no_figure(name, cause):
    Path("attacks.py").write_text(ATTACKS)
    table = execute(**poisoning(attacks=f"attacks.py:{name}")).table
    found = row(table, "test_error", attack=name)
    assert np.isnan(found.value)
    assert cause in found.note


@pytest.mark.parametrize(
    ("domain", "dtype", "expected"),
    [
        ("pixels", np.uint8, [0, 102, 255, 255]),
        ("pixels", np.float32, [0, 0.4, 1, 1]),
        ("bits", np.uint8, [0, 0, 1, 1]),
        ("counts", np.float32, [0, 0, 3, 300]),
        ("counts", np.uint8, [0, 0, 3, 255]),
        ("real", np.float32, [-1, 0.4, 2.6, 300]),
    ],
)
def test_made_up_records_are_held_to_the_domain(domain, dtype, expected):
    x, made = np.zeros((1, 4), dtype), np.array([[-1, 0.4, 2.6, 300]])
    for hold in (np.asarray, sparse.csr_array):
        data = Data(hold(x), np.zeros(1, int), np.zeros(1), ("a", "b"), domain)
        for give in (torch.from_numpy, sparse.csr_array):
            rows = as_records(data, give(made))
            assert (sparse.issparse(rows), rows.dtype) == (data.is_sparse, dtype)
            np.testing.assert_allclose(sparse.csr_array(rows).toarray()[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fraction": 0.001}, "less than one poison"),
        ({"records": 200, "aim": 100}, "needs 300 records before the test set"),
        ({"attacks": ["label-flip", "label-flip"]}, "listed twice"),
    ],
)
def test_refuses_at_planning(changes, message):
    with pytest.raises(mlgauntlet.InputError, match=message):
        stage(**changes)


def test_an_svm_that_did_not_converge_gives_no_figure():
    data = blobs(300, classes=2, spread=8)
    study = poisoning() | {"data": save(replace(data, x=100 * data.x + 500))}
    assert execute(**study).table.note.str.contains("did not converge").all()


def test_svd_refuses_data_that_its_subspace_holds_whole():
    assert execute(**poisoning("svd")).table.note.str.contains("takes all 20 dimensions").all()
