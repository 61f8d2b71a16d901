import json
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import mlgauntlet
from mlgauntlet import Defense, InputError, Study
from mlgauntlet.runtime import dispatch
from mlgauntlet.runtime.schedule import reachable
from mlgauntlet.study.plan import Plan
from mlgauntlet.training.fit import Fit
from support import blobs, execute, membership, row, save, tiny_study, write_study

TOO_SLOW, GOOD, DIVERGES = 1e-7, 0.1, 1e30
LAST = {"name": "accuracy", "test_last": 50}


class Fragile(Defense):
    breaks: bool = False

    def outputs(self, log_probs, deployment):
        if self.breaks and not Path("repaired").exists():
            raise MemoryError("no room")
        return log_probs


def searching(rates=(TOO_SLOW, GOOD), **changes):
    return {
        "data": changes.get("data") or save(blobs()),
        "training": {"optimizer": "sgd", "epochs": 3, "batch_size": 50},
        "threats": LAST,
        "search": {"training.lr": rates},
    } | changes


def planned(**changes):
    return Plan(Study(**tiny_study(**searching(**changes))))


def candidates(plan):
    return [each.fit for case in plan.search.cases.values() for each in case]


def final_fits(plan):
    return [job for job in reachable(plan.jobs, lambda job: True).values() if type(job) is Fit]


def ids(fits, part):
    return {id_ for fit in fits for id_ in fit.recipe.data.ids[getattr(fit, part).indices()]}


def test_each_case_runs_with_its_own_winner_for_every_seed():
    search = {"training.lr": [TOO_SLOW, GOOD], "defenses.dropout.rate": [0.999, 0.1]}
    done = execute(**searching(defenses=["none", "dropout"], search=search, seeds=[0, 1]))
    assert done.table["search.training.lr"].tolist() == [GOOD] * 4
    assert done.table["search.defenses.dropout.rate"].fillna(0).tolist() == [0, 0, 0.1, 0.1]
    assert "defenses.dropout.rate" not in done.table
    assert done.table.value.min() > 0.8
    assert done.models_trained == 2 + 4 + 4
    scores = pd.read_csv(done.out / "search.csv")
    assert scores.chosen.tolist() == [False, True, False, False, False, True]
    assert scores.validation_accuracy[0] < scores.validation_accuracy[1]
    assert set(zip(scores.members, scores.n, strict=True)) == {(135, 15)}


@pytest.mark.parametrize(
    "threat",
    [LAST, "accuracy", membership(), membership(records=60), membership(records=60, shadows={})],
)
def test_candidates_match_the_models_in_size_and_hold_no_record_that_is_tested(threat):
    plan = planned(threats=threat, seeds=[0, 1, 2])
    searched, final = candidates(plan), final_fits(plan)
    held = {id_ for fit in searched for id_ in fit.recipe.data.ids}
    assert held == ids(searched, "members") | ids(searched, "queries")
    assert not held & ids(final, "queries")
    assert not ids(searched, "queries") & (ids(final, "members") | ids(searched, "members"))
    assert max(abs(len(a.members) - len(b.members)) for a in searched for b in final) <= 1


def test_the_last_records_stay_the_test_set_and_out_of_every_threats_search():
    data = blobs()
    plan = planned(data=save(data), threats=[LAST, membership()])
    assert ids(final_fits(planned(data=save(data))), "queries") == set(data.ids[-50:])
    data.x[-50:] = 0
    changed = planned(data=save(data), threats=[LAST, membership()])
    assert [fit.key for fit in candidates(changed)] == [fit.key for fit in candidates(plan)]
    assert changed.jobs[0].key != plan.jobs[0].key


def test_shadows_that_name_the_studys_data_get_neither_its_records_nor_the_searchs():
    shadows = {"data": {"name": "other", "data": save(blobs())}}
    plan = planned(threats=membership(records=60, shadows=shadows, attacks="ml-leaks"))
    *targets, shadow = sorted(final_fits(plan), key=lambda fit: fit.queries.parent != 150)
    assert not ids([shadow], "queries") & (
        ids(targets, "queries") | ids(candidates(plan), "queries")
    )


def test_a_diverged_candidate_loses_and_is_not_trained_again(monkeypatch):
    study = Study(**tiny_study(**searching([DIVERGES, GOOD])))
    before = mlgauntlet.status(study)
    assert not Path(".gauntlet").exists()
    done = mlgauntlet.execute(study, ray=False, quiet=True)
    assert (done.failures, done.jobs["run"]) == ({}, before.missing)
    assert done.models_trained == before.models_to_train == 3
    assert row(done.table, "test_accuracy")["search.training.lr"] == GOOD
    assert "diverged" in (scores := (done.out / "search.csv").read_text())

    monkeypatch.setattr(dispatch, "embedded_ray", None)
    assert mlgauntlet.execute(study, quiet=True).jobs["run"] == 0
    assert (done.out / "search.csv").read_text() == scores
    assert (mlgauntlet.status(study).missing, mlgauntlet.status(study).failures) == (0, {})


def test_a_case_whose_candidates_all_diverge_has_no_figure():
    done = execute(**searching([DIVERGES, 2 * DIVERGES]))
    found = row(done.table, "test_accuracy")
    assert found[["value", "search.training.lr"]].isna().all()
    assert found.note.startswith("incomplete: the search has no winner: DivergedError")
    assert done.failures


def test_a_candidate_that_crashed_holds_up_its_case_alone_until_it_runs():
    study = searching(defenses=["none", Fragile], search={"defenses.Fragile.breaks": [False, True]})
    done = execute(**study)
    assert done.table.value.isna().tolist() == [False, True]
    assert "no room" in next(iter(done.failures))
    Path("repaired").touch()
    assert execute(**study).table.value.notna().all()


def test_both_stages_share_one_ray(monkeypatch):
    starts, stages = [], []
    monkeypatch.setattr(dispatch, "embedded_ray", lambda *_: starts.append(1) or nullcontext("."))
    tune = SimpleNamespace(
        run_on_tune=lambda stage, stop, *_: stages.append(dispatch.run_here(stage, stop))
    )
    monkeypatch.setitem(sys.modules, "mlgauntlet.runtime.tune", tune)
    mlgauntlet.run(Study(**tiny_study(**searching())), quiet=True)
    assert (len(starts), len(stages)) == (1, 2)


def test_setting_a_searched_key_ends_its_search(gauntlet):
    path = write_study(**searching([TOO_SLOW, GOOD]))
    assert "A search chose training.lr" in gauntlet("run", path, "--no-ray").stdout
    assert json.loads(gauntlet("status", path, "--json").stdout)["missing"] == 0
    gauntlet("run", path, "--no-ray", "--set", f"training.lr={GOOD}")
    assert "search.training.lr" not in mlgauntlet.load("runs/tiny")
    assert not Path("runs/tiny/search.csv").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sweep": {"training.lr": [1.0, 2.0]}}, "is swept too"),
        ({"search": {"threats.accuracy.models": [1, 2]}}, "threats cannot be searched"),
        ({"search": {"defenses.dp-sgd.epsilon": [1, 2]}}, "put it under `sweep`"),
        ({"search": {"training.lr": [0.1, -1]}}, "-1 should be greater than 0"),
        ({"search": {"training.rl": [0.1]}}, "unknown key 'rl'"),
        ({"search": {"training.epochs": range(1, 10_001)}}, "more than 10,000 combinations"),
        ({"threats": membership(records=160)}, "search has set aside 100 of the 200 records"),
    ],
)
def test_a_search_that_cannot_work_is_refused_at_planning(changes, message):
    with pytest.raises(InputError, match=message):
        planned(**changes)
