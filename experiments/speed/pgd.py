"""Time for a curve of robust accuracy on MNIST, against Foolbox's `LinfPGD`.

    python experiments/speed/pgd.py --store STORE

Both attack the plain and the adversarially trained model of `papers/madry/mnist-cpu.yaml`, as the
same frozen copy, on one thread. If the store lacks them they are trained first, in five minutes.

Foolbox's defaults, 40 steps of a thirtieth of the radius, set the accuracy to reach at each radius.
`matched` is our PGD with the fewest steps that reach it at all of them, and `default` is ours with
its own 40 steps. `foolbox_tuned` has the fewest steps, of any size, that come within half a point.
Times are CPU seconds, and ours include the threat's checks and verdicts.
"""

import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import foolbox
import numpy as np
import torch
import typer

import mlgauntlet
from mlgauntlet.core.job import Context
from mlgauntlet.runtime.store import Store
from mlgauntlet.study.plan import Plan
from mlgauntlet.threats.evasion.curve import SURE_LEAD, trace
from mlgauntlet.threats.evasion.jobs import Evade
from mlgauntlet.threats.evasion.judge import Judge
from mlgauntlet.threats.evasion.pgd import Pgd
from mlgauntlet.threats.evasion.targets import frozen_copy

STUDY = Path(__file__).parents[1] / "papers/madry/mnist-cpu.yaml"
CPU = torch.device("cpu")
BATCHES, STEPS, STEP_SIZES = (64, 128, 256, 512), (2, 3, 5, 7, 10, 15, 20, 30, 40), (0.25, 0.5, 1)


class Contest:
    """Each tool gives the robust accuracy and the seconds at each radius."""

    def __init__(self, job, context):
        self.job, self.context = job, context
        self.network = frozen_copy(job.fit, job.targets, context).eval()
        self.model = job.fit.predictor(context)
        self.images = job.targets.inputs(np.arange(len(job.targets)))

    def peer(self, batch, **settings):
        torch.manual_seed(0)
        model = foolbox.PyTorchModel(self.network, (0, 1), device=CPU)
        attack, accuracies, seconds = foolbox.attacks.LinfPGD(**settings), [], []
        batches = list(
            zip(self.images.split(batch), self.job.targets.labels.split(batch), strict=True)
        )
        for region in self.job.regions:
            started = time.process_time()
            fooled = torch.cat([attack(model, *own, epsilons=region.radius)[2] for own in batches])
            seconds.append(time.process_time() - started)
            accuracies.append(int((~fooled).sum()) / len(fooled))
        return np.array(accuracies), np.array(seconds)

    def ours(self, batch, **settings):
        job, attack = self.job, Pgd(**settings)
        marks = [(0, time.process_time())]

        def perturb(scene):
            marks.append((job.regions.index(scene.region), time.process_time()))
            return attack.perturb(scene, self.network)

        judge = Judge(self.model, partial(job.fit.oracle, self.context, ()), job.targets)
        curve = trace(perturb, judge, job.regions, batch, SURE_LEAD, torch.Generator(), CPU)
        radii, starts = zip(*marks, strict=True)
        seconds = np.bincount(radii, np.diff([*starts, time.process_time()]), len(job.regions))
        return curve.right[1:].mean(1), seconds


def at_its_best_batch(tool):
    tool(BATCHES[0], steps=1)
    return partial(tool, min(BATCHES, key=lambda batch: tool(batch, steps=2)[1].sum()))


def first_to_reach(goal, tools):
    return next((tool for tool in tools if (tool()[0] <= goal).all()), None)


def compare(contest, rounds):
    peer, ours = at_its_best_batch(contest.peer), at_its_best_batch(contest.ours)
    goal, _ = first = peer()
    tunings = (partial(peer, steps=n, rel_stepsize=size) for n in STEPS for size in STEP_SIZES)
    tools = {
        "foolbox": peer,
        "matched": first_to_reach(goal, (partial(ours, steps=steps) for steps in STEPS)),
        "default": ours,
        "foolbox_tuned": first_to_reach(goal + 0.005, tunings),
    }
    runs = {name: [first] * (tool is peer) for name, tool in tools.items() if tool}
    for done in range(rounds):
        for name, own in runs.items():
            own += [tools[name]()] if len(own) == done else []
    found = {}
    for name, own in runs.items():
        found[name] = {"batch": tools[name].args[0], **tools[name].keywords} | {
            "robust_accuracy": own[0][0].round(4).tolist(),
            "seconds_by_radius": np.median([each for _, each in own], 0).round(3).tolist(),
            "seconds": round(statistics.median(each.sum() for _, each in own), 3),
        }
    pairs = [("foolbox", "matched"), ("foolbox", "default"), ("foolbox_tuned", "matched")]
    return found | {
        f"{slow}/{fast}": round(found[slow]["seconds"] / found[fast]["seconds"], 2)
        for slow, fast in pairs
        if {slow, fast} <= found.keys()
    }


def main(store: str | None = None, rounds: int = 2):
    torch.set_num_threads(1)
    study, accuracy = mlgauntlet.Study.from_file(STUDY), {"name": "accuracy", "test_last": 10_000}
    with tempfile.TemporaryDirectory() as out:
        training = mlgauntlet.Study.from_file(STUDY, {"threats": [accuracy]})
        mlgauntlet.run(training, out=out, store=store, ray=False, quiet=True)
    context = Context(Store(store).read, CPU)
    jobs = [job for job in Plan(study).every_job().values() if isinstance(job, Evade)]
    found = {"radii": [region.radius for region in jobs[0].regions], "images": len(jobs[0].targets)}
    for job in (job for job in jobs if isinstance(job.attack, Pgd)):
        found[job.fit.recipe.defenses[0].title] = compare(Contest(job, context), rounds)
    print(json.dumps(found))


if __name__ == "__main__":
    typer.run(main)
