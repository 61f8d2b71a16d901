"""What a change to a study recomputes, and what a failure costs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlgauntlet
from mlgauntlet.training.network_learner import NetworkLearner
from support import blobs, execute, membership, row, save, write_study

TRAINING = {"lr": 0.03, "epochs": 12, "batch_size": 50}


def one_other_label():
    data = blobs(spread=8)
    data.y[0] += 1
    return {"data": save(data, "other.npz")}


def another_order():
    return {"data": save(blobs(spread=8).take(np.roll(np.arange(200), 1)), "other.npz")}


@pytest.mark.parametrize(
    ("change", "trained"),
    [
        (dict, 0),
        (lambda: {"name": "renamed", "data": save(blobs(spread=8), "moved.npz")}, 0),
        (lambda: {"threats": [membership(fprs=[0.2])]}, 0),
        (lambda: {"threats": [membership(attacks=["loss", "lira-online", "label-only"])]}, 0),
        (lambda: {"training": TRAINING | {"optimizer": "adam"}}, 0),
        (lambda: {"threats": [membership(models=32)]}, 24),
        (lambda: {"seeds": [0, 1]}, 8),
        (lambda: {"training": TRAINING | {"epochs": 11}}, 8),
        (lambda: {"threats": [membership(records=180)]}, 8),
        (one_other_label, 8),
        (another_order, 8),
    ],
)
def test_a_change_trains_just_what_depends_on_it(change, trained):
    assert execute().models_trained == 8
    assert execute(**change()).models_trained == trained


def test_an_edit_to_a_defense_recomputes_what_it_shaped():
    before = execute(defenses=["none", "mylab.py:Flatten"])
    source = Path("mylab.py")
    source.write_text(source.read_text().replace("log_probs / 3", "log_probs * 0"))
    after = execute(defenses=["none", "mylab.py:Flatten"])
    assert after.models_trained == 0
    assert row(before.table, "auc", defense="Flatten").value > 0.6
    assert row(after.table, "auc", defense="Flatten").value == 0.5


def test_the_table_does_not_depend_on_how_models_were_packed(monkeypatch):
    threats = [membership(attacks=["loss", "lira-online"])]
    together = execute(threats=threats).table
    monkeypatch.setenv("GAUNTLET_STORE", "singly")
    monkeypatch.setattr(NetworkLearner, "pack_limit", lambda self, device: 1)
    pd.testing.assert_frame_equal(execute(threats=threats).table, together, atol=0.005)


def test_a_diverged_training_is_a_visible_failure_and_the_rest_finishes(gauntlet):
    training = TRAINING | {"optimizer": "sgd"}
    study = write_study(training=training, sweep={"training.lr": [0.1, 1e12]})
    done = gauntlet("run", study, "--no-ray", "--json")
    assert done.returncode == 1
    assert "diverged" in done.stderr
    assert json.loads(done.stdout)["models_trained"] == 8
    table = mlgauntlet.load("runs/tiny")
    assert row(table, "auc", **{"training.lr": 0.1}).value > 0.5
    lost = row(table, "auc", **{"training.lr": 1e12})
    assert np.isnan(lost.value)
    assert lost.note.startswith("incomplete: DivergedError")
    assert "diverged" in gauntlet("status", study).stdout
    with pytest.raises(mlgauntlet.IncompleteStudyError, match="diverged"):
        mlgauntlet.run(study, ray=False)


def test_a_failed_job_is_tried_again():
    threats = [{"name": "mylab.py:Trials", "count": 3}]
    Path("fail-1").touch()
    assert execute(threats=threats).jobs == {"run": 2, "reused": 0, "failed": 1}
    Path("fail-1").unlink()
    assert execute(threats=threats).jobs == {"run": 1, "reused": 2, "failed": 0}


def test_a_damaged_result_is_computed_again_by_the_run_that_notices(gauntlet):
    table = mlgauntlet.run(study := write_study(), ray=False, quiet=True)
    (figure,) = [
        each for each in Path(".gauntlet").rglob("*.safe*") if b"curve" in each.read_bytes()
    ]
    figure.write_bytes(b"")
    assert json.loads(gauntlet("run", study, "--no-ray", "--json").stdout)["jobs"]["run"] == 1
    pd.testing.assert_frame_equal(mlgauntlet.run(study, ray=False, quiet=True), table)
