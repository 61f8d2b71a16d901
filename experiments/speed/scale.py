"""What the runtime itself costs: very many small jobs, and sleeping jobs on declared GPUs.

`jobs` plans and runs 100,000 jobs that do nothing. `slots` is a simulation: its Ray node declares
32 GPUs that do not exist, and its jobs sleep.
"""

import json
import os
import resource
import secrets
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer

import mlgauntlet
from mlgauntlet.core.job import Artifact, Cost, Job
from mlgauntlet.metrics.intervals import exactly
from mlgauntlet.threats.base import Finding, Threat, figures

app = typer.Typer()


@dataclass(frozen=True, eq=False)
class Sleep(Job):
    number: int
    seconds: float

    def cost(self):
        return Cost(self.seconds or 0.001, 0)

    def run(self, context):
        start = time.time()
        if self.seconds:
            time.sleep(self.seconds)
        return Artifact(facts={"span": [start, time.time(), os.getpid()]})


@dataclass(frozen=True, eq=False)
class Gather(Job):
    jobs: tuple[Sleep, ...]

    def run(self, context):
        starts, ends, workers = np.array([context.read(job).facts["span"] for job in self.jobs]).T
        # Until the last worker has done its imports, a slot's idleness is start-up, not scheduling.
        warm = max(starts[workers == each].min() for each in set(workers))
        found = {
            "workers": len(set(workers)),
            "ramp_seconds": warm - starts.min(),
            "warm_seconds": ends.max() - warm,
            "warm_slot_seconds": (ends - starts.clip(warm)).clip(0).sum(),
            "slot_seconds": (ends - starts).sum(),
        }
        return figures({name: exactly(value, len(self.jobs)) for name, value in found.items()})


class Sleepers(Threat):
    count: int
    seconds: float = 0.0

    def plan(self, recipe, seed, load):
        # Uneven lengths, from half to one and a half times the mean.
        lengths = self.seconds * np.random.default_rng(seed).uniform(0.5, 1.5, self.count)
        jobs = tuple(Sleep(number, float(each)) for number, each in enumerate(lengths))
        return [Finding(Gather(jobs), ("workers",))]


def study(**settings):
    threat = {"name": f"{__file__}:Sleepers", **settings}
    return mlgauntlet.Study(data="digits", model="svm", threats=threat, wandb={"mode": "disabled"})


@app.command()
def jobs(count: int = 100_000, ray: bool = True):
    with tempfile.TemporaryDirectory() as folder:
        where = {"store": Path(folder, "store")}
        start = time.perf_counter()
        assert mlgauntlet.status(study(count=count), **where).missing == count + 1
        planned = time.perf_counter()
        mlgauntlet.run(study(count=count), out=Path(folder, "out"), ray=ray, quiet=True, **where)
        seconds = time.perf_counter() - planned
    found = {"plan_seconds": planned - start, "run_seconds": seconds}
    found["ms_a_job"] = 1000 * seconds / count
    found["driver_mib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(found))


@app.command()
def slots(gpus: int = 32, count: int = 1000, seconds: float = 2.0):
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    command = [sys.executable, "-m", "mlgauntlet", "node", f"--cpus={gpus}", f"--gpus={gpus}"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as node,
    ):
        try:
            address = node.stdout.readline().split()[-1]
            where = {"store": Path(folder, "store"), "out": Path(folder, "out"), "workers": gpus}
            start = time.perf_counter()
            table = mlgauntlet.run(study(count=count, seconds=seconds), address=address, **where)
            whole = time.perf_counter() - start
        finally:
            node.terminate()
    found = dict(zip(table.metric, table.value, strict=True)) | {"seconds": whole}
    found["busy_once_warm"] = found["warm_slot_seconds"] / (gpus * found["warm_seconds"])
    found["busy_with_start_up"] = found["slot_seconds"] / (gpus * whole)
    print(json.dumps(found))


if __name__ == "__main__":
    app()
