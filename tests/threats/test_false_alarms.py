import pytest
import torch

from mlgauntlet import Defense
from mlgauntlet.core.defense import Monitor
from mlgauntlet.threats.accuracy import Accuracy
from mlgauntlet.threats.false_alarms import false_alarms
from mlgauntlet.training.fit import Fit
from support import execute, row


class HonestClients(Accuracy):
    def plan(self, recipe, seed, load):
        train, test = self.split(recipe.data, seed)
        return false_alarms(Fit(recipe, train, seed), test, queries=20, clients=30)


class Meter(Monitor):
    def __init__(self, left):
        self.left = left

    def refuses(self, inputs, logits):
        verdicts = torch.arange(len(logits)) >= self.left
        self.left -= len(logits)
        return verdicts


class Quota(Defense):
    allowed: int

    def monitor(self, service):
        return Meter(self.allowed)


@pytest.mark.parametrize(("allowed", "refused", "flagged"), [(15, 0.25, 1), (20, 0, 0)])
def test_each_client_starts_afresh(allowed, refused, flagged):
    table = execute(defenses=[Quota(allowed=allowed)], threats=[HonestClients]).table
    assert row(table, "false_alarm_rate").value == refused
    assert row(table, "false_alarm_rate").high > 0.1
    assert row(table, "honest_clients_flagged").value == flagged
