"""Times secml's SVM poisoning until it reaches a loss, with each of several solver settings.

It runs in secml's own environment. A setting is given up once it is slower than the best so far.
"""

import contextlib
import json
import sys
import time

import numpy as np
from secml.adv.attacks import CAttackPoisoningSVM
from secml.array import CArray
from secml.data import CDataset
from secml.ml.classifiers import CClassifierSVM

MOST_SECONDS = 15
SOLVERS = [
    *[("pgd", {"eta": step}) for step in (0.1, 0.2, 0.5, 1.0)],
    *[
        (name, {"eta": step, "eta_min": step})
        for name in ("pgd-ls", "pgd-exp")
        for step in (0.1, 1)
    ],
]


class DoneError(Exception):
    pass


class Watched(CAttackPoisoningSVM):
    def objective_function(self, xc, acc=False):
        loss = super().objective_function(xc, acc)
        self.retrainings += 1
        self.seconds = time.process_time() - self.started
        if loss >= self.goal:
            self.found = xc.tondarray().ravel().tolist()
        if self.found or self.seconds > self.limit:
            raise DoneError
        return loss


def attempt(problem, solver, settings, limit):
    train, aim, start = (
        CDataset(CArray(problem[f"{part}_x"]), CArray(problem[f"{part}_y"]))
        for part in ("train", "aim", "start")
    )
    victim = CClassifierSVM(kernel="linear", C=1).fit(train.X, train.Y)
    options = settings | {"max_iter": 1000, "eps": 1e-9}
    attack = Watched(victim, train, aim, lb=0, ub=1, solver_type=solver, solver_params=options)
    attack.n_points, attack.goal, attack.limit = 1, float(problem["goal"]), limit
    attack.found, attack.retrainings, attack.started = None, 0, time.process_time()
    with contextlib.suppress(DoneError):
        attack.run(aim.X, aim.Y, ds_init=start)
    return {
        "setting": f"{solver} {settings['eta']}",
        "seconds": attack.seconds,
        "steps": attack.retrainings,
        "poison": attack.found,
    }


if __name__ == "__main__":
    problem, limit, attempts = dict(np.load(sys.argv[1])), MOST_SECONDS, []
    for solver, settings in SOLVERS:
        attempts.append(attempt(problem, solver, settings, limit))
        limit = min(limit, attempts[-1]["seconds"]) if attempts[-1]["poison"] else limit
    print(json.dumps(attempts))
