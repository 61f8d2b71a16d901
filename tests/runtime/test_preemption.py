"""A training that is told to stop saves, and goes on as if it never had."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import mlgauntlet
from mlgauntlet.core.errors import Preempted, StoreError
from mlgauntlet.runtime.store import Store
from mlgauntlet.study.plan import Plan
from mlgauntlet.training.module import StackModule
from support import membership, tiny_study

NOISY = """
import random, numpy, torch
from torch import nn

class Noisy(nn.Linear):
    def forward(self, x):
        noise = torch.randn_like(x) * (random.random() + numpy.random.rand()) * self.training
        return super().forward(x + noise / 10)

def build(features, classes):
    return nn.Sequential(Noisy(features, 8), nn.BatchNorm1d(8), nn.Linear(8, classes))
"""
HUNDRED_STEPS = {"lr": 0.02, "epochs": 10, "batch_size": 10, "schedule": "cosine"}
CASES = {
    "a stack with dropout": {"defenses": "dropout"},
    "dp-sgd": {"defenses": [{"name": "dp-sgd", "noise": 1.0}]},
    "a sweep of ε": {"defenses": "dp-sgd", "sweep": {"defenses.dp-sgd.epsilon": [1, 8]}},
    "early stopping": {"defenses": [{"name": "early-stopping", "patience": 3}]},
    "rmsprop": {"training": HUNDRED_STEPS | {"optimizer": "rmsprop", "momentum": 0.5}},
    "global randomness": {"model": "noisy.py:build"},
    "two trainings in one job": {"defenses": "loss"},
    "augmented images": {
        "data": "digits",
        "model": {"name": "cnn", "channels": [4], "hidden": [8]},
        "training": HUNDRED_STEPS | {"optimizer": "sgd", "momentum": 0.9, "augment": ["crop"]},
    },
}


class Steps:
    """Counts the steps taken, and signals this process in the middle of one."""

    def __init__(self, monkeypatch):
        self.taken, self.signal_at, find = 0, None, StackModule.step

        def step(module, batch):
            self.taken += 1
            if self.taken == self.signal_at:
                os.kill(os.getpid(), signal.SIGTERM)
            find(module, batch)

        monkeypatch.setattr(StackModule, "step", step)
        monkeypatch.setattr("mlgauntlet.report.page.write_page", lambda folder: None)

    def run(self, study, store, signal_at=None):
        self.taken, self.signal_at = 0, signal_at
        return mlgauntlet.run(study, ray=False, store=store, quiet=True)


@pytest.fixture
def steps(monkeypatch):
    return Steps(monkeypatch)


def study_of(**changes):
    Path("noisy.py").write_text(NOISY)
    threats = [membership(models=2, records=200)]
    return mlgauntlet.Study(
        **tiny_study(**{"training": HUNDRED_STEPS, "threats": threats} | changes)
    )


def assert_same_models(study, first, second):
    fits = [job for job in Plan(study).every_job().values() if job.trains]
    assert fits
    for fit in fits:
        np.testing.assert_equal(Store(first).read(fit).arrays, Store(second).read(fit).arrays)


@pytest.mark.parametrize("at", [37, 40])
@pytest.mark.parametrize("changes", CASES.values(), ids=CASES)
def test_a_resumed_run_equals_an_uninterrupted_one_and_repeats_no_step(changes, at, steps):
    study = study_of(**changes)
    expected, total = steps.run(study, "whole"), steps.taken
    with pytest.raises(Preempted):
        steps.run(study, "cut", signal_at=at)
    assert steps.taken == at
    pd.testing.assert_frame_equal(steps.run(study, "cut"), expected, check_exact=True)
    assert steps.taken == total - at
    assert_same_models(study, "whole", "cut")
    assert not Store("cut").listing("checkpoints")


def test_another_noise_level_does_not_resume(steps):
    with pytest.raises(Preempted):
        steps.run(study_of(defenses=[{"name": "dp-sgd", "noise": 1.0}]), "store", signal_at=37)
    steps.run(study_of(defenses=[{"name": "dp-sgd", "noise": 2.0}]), "store")
    assert steps.taken == 100


def test_a_signal_in_the_middle_of_a_save_leaves_a_checkpoint(steps, monkeypatch):
    steps.run(study := study_of(), "whole")
    with monkeypatch.context() as patch, pytest.raises(Preempted):  # noqa: PT012
        patch.setenv("GAUNTLET_CHECKPOINT_SECONDS", "0")
        write = Store._write

        def signalled(store, name, content):
            if steps.taken == 5:
                os.kill(os.getpid(), signal.SIGTERM)
            write(store, name, content)

        patch.setattr(Store, "_write", signalled)
        steps.run(study, "cut")
    steps.run(study, "cut")
    assert steps.taken == 95
    assert_same_models(study, "whole", "cut")


def test_a_damaged_checkpoint_costs_only_time(steps):
    expected = steps.run(study := study_of(), "whole")
    with pytest.raises(Preempted):
        steps.run(study, "cut", signal_at=37)
    (path,) = Path("cut/checkpoints").rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-20])
    pd.testing.assert_frame_equal(steps.run(study, "cut"), expected)
    assert steps.taken == 100


def test_a_training_is_one_process_whatever_slurm_or_torchrun_say(steps, monkeypatch):
    expected = steps.run(study := study_of(defenses=[{"name": "dp-sgd", "noise": 1.0}]), "alone")
    ranks = {"SLURM_NTASKS": "2", "SLURM_PROCID": "1", "WORLD_SIZE": "2", "LOCAL_RANK": "1"}
    for name, value in (ranks | {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "study"}).items():
        monkeypatch.setenv(name, value)
    find, handlers = StackModule.step, set()

    def step(module, batch):
        handlers.add((signal.getsignal(signal.SIGUSR1), torch.distributed.is_initialized()))
        find(module, batch)

    monkeypatch.setattr(StackModule, "step", step)
    pd.testing.assert_frame_equal(steps.run(study, "ranked"), expected, check_exact=True)
    assert handlers == {(signal.getsignal(signal.SIGUSR1), False)}
    assert_same_models(study, "alone", "ranked")


def test_a_full_disk_keeps_the_last_checkpoint(steps, monkeypatch):
    study, write = study_of(), Store._write

    def filling_up(store, name, content):
        if steps.taken > 20:
            raise StoreError("no space")
        write(store, name, content)

    with monkeypatch.context() as patch:
        patch.setenv("GAUNTLET_CHECKPOINT_SECONDS", "0")
        patch.setattr(Store, "_write", filling_up)
        with pytest.raises(StoreError):
            steps.run(study, "store")
    steps.run(study, "store")
    assert steps.taken == 80
