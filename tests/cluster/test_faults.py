"""Seeded faults. One of each kind runs by default, and GAUNTLET_FAULTS=20 runs twenty."""

import os
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

import mlgauntlet
from processes import GAUNTLET, finished_trials, wait_until
from support import membership, write_study

TRIALS = 24
RUN = [*GAUNTLET, "run", "study.yaml", "--out=out"]
KINDS = ["worker killed", "node lost", "driver killed", "artifact cut short", "two drivers"]
FAULTS = [(KINDS[seed % 5], seed) for seed in range(int(os.environ.get("GAUNTLET_FAULTS", "5")))]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def held_worker(held):
    """The process that is in the middle of the first held trial."""
    wait_until(lambda: (path := Path(f"started-{held}")).exists() and path.read_text())
    return psutil.Process(int(Path(f"started-{held}").read_text()))


@pytest.mark.parametrize(("kind", "seed"), FAULTS)
def test_a_fault_ends_in_the_clean_table(kind, seed, network):
    draw, command, nodes = random.Random(seed), RUN, []
    threats = [{"name": "mylab.py:Trials", "count": TRIALS, "packed": False}, membership()]
    write_study(threats=threats, model="svm", training={})
    expected = mlgauntlet.run("study.yaml", ray=False, store="clean", out="clean", quiet=True)
    for path in [Path("trials.log"), *Path().glob("started-*")]:
        path.unlink()
    held = draw.randrange(2, TRIALS - 2)
    Path(f"hold-{held}").touch()
    if kind == "node lost":
        head, address = network.node("--cpus=0", "--gpus=0", mark="head")
        nodes = [network.node(address, "--cpus=1", "--gpus=0", mark=f"node {n}")[0] for n in "01"]
        nodes, command = [*nodes, head], [*RUN, f"--address={address}"]

    drivers = [network.start(*command, mark="study") for _ in range(1 + (kind == "two drivers"))]
    worker, redone = held_worker(held), 0
    if kind == "worker killed":
        worker.kill()
    elif kind == "node lost":
        kill(network.living(worker.environ()["TEST_MARK"].partition(" ")[2]))
    elif kind == "driver killed":
        drivers[0].kill()
        wait_until(lambda: not network.living("study"), 20)
    elif kind == "artifact cut short":
        stored = sorted(Path(".gauntlet").rglob("*.safetensors"))
        path = draw.choice([each for each in stored if b"trial_" in each.read_bytes()] or stored)
        path.write_bytes(path.read_bytes()[: draw.randrange(path.stat().st_size)])
        redone = 1
    else:  # Both drivers' workers have come to the held trial or gone past it.
        wait_until(lambda: len(finished_trials()) == TRIALS - 1)
    Path(f"hold-{held}").unlink()

    outputs = [driver.communicate(timeout=300) for driver in drivers]
    if kind == "driver killed":
        redone = 1  # The other worker may have logged a trial that it had yet to store.
        assert network.run(*command, mark="study").returncode == 0
    else:
        assert [driver.returncode for driver in drivers] == [0] * len(drivers), outputs
    pd.testing.assert_frame_equal(mlgauntlet.load("out"), expected)
    runs = Counter(number for number, _, _ in finished_trials())
    assert len(runs) == TRIALS
    assert runs.total() <= TRIALS + redone
    for node in nodes:
        node.terminate()
        node.wait(60)
    wait_until(lambda: not any(map(network.living, ["study", "head", "node 0", "node 1"])), 20)
