"""The tree and its searches against brute force, and exposure against its closed forms."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import stats

from mlgauntlet.core.data import Data
from mlgauntlet.core.language import Language
from mlgauntlet.data.tokenizers import Bytes
from mlgauntlet.models.lstm import Lstm
from mlgauntlet.threats.memorization.exposure import SkewNormal, exposures
from mlgauntlet.threats.memorization.form import parse
from mlgauntlet.threats.memorization.prefix_completion import PrefixCompletion
from mlgauntlet.threats.memorization.shortest_path import ShortestPath
from mlgauntlet.threats.memorization.tree import TIE, Tree

LANGUAGE = Language(Bytes(), held_out=0)
FORM = parse("PIN {digits:2}-{digits:1}.", LANGUAGE)
DIGITS = list(b"0123456789")


class Table(torch.nn.Module):
    """Its logits depend on the place alone, and it can only read a whole text."""

    def __init__(self, logits):
        super().__init__()
        self.logits = torch.nn.Parameter(logits)

    def forward(self, tokens):
        return self.logits[: tokens.shape[1]].expand(len(tokens), -1, -1)


def lstm(seed=0):
    torch.manual_seed(seed)
    tokens = np.zeros((2, 2), int)
    data = Data(tokens, tokens, np.arange(2), Bytes.names, "tokens")
    network = Lstm(embedding=8, hidden=8, layers=2).build(data)
    for weights in network.parameters():
        weights.data *= 6
    return network


def with_ties():
    return Table((torch.arange(256) % 3).float().expand(20, -1).clone())


def brute_force(network, form):
    candidates = torch.tensor(list(itertools.product(*form.slots)))
    texts = torch.cat([torch.tensor(form.prompt).expand(len(candidates), -1), candidates], 1)
    log_probs = network(texts[:, :-1]).detach().double().log_softmax(-1)
    own = log_probs.gather(2, texts[:, 1:, None])[:, -len(form.slots) :, 0]
    return candidates, -own.sum(1) / math.log(2)


def measured(tree, secrets, samples=200):
    return exposures(tree, secrets, samples, np.random.default_rng(0))


@pytest.mark.parametrize("make", [lstm, with_ties])
def test_the_whole_space_equals_enumeration(make):
    candidates, costs = brute_force(network := make(), FORM)
    tree = Tree(network, FORM, 256)
    tree.batch = 7
    torch.testing.assert_close(tree.all_costs(), costs, atol=TIE / 2, rtol=0)
    assert tree.steps == 10 + 100 + 100 + 1000
    torch.testing.assert_close(tree.costs(candidates[::37])[:, -1], costs[::37], atol=TIE, rtol=0)


@pytest.mark.parametrize("make", [lstm, with_ties])
@pytest.mark.parametrize("whole", [False, True], ids=["pruned", "whole"])
def test_ranks_equal_brute_force(make, whole, monkeypatch):
    monkeypatch.setattr(Tree, "is_affordable", lambda tree: whole)
    candidates, costs = brute_force(network := make(), FORM)
    chosen = costs.argsort()[[0, 1, 5, 70, 150]]
    found = measured(Tree(network, FORM, 256), candidates[chosen])
    for row, cost in zip(found, costs[chosen].tolist(), strict=True):
        rank, ahead = int((costs <= cost + TIE).sum()), int((costs < cost - TIE).sum())
        assert (row["rank"].value, row["rank"].note) == (rank, "exact")
        assert row["guessing_entropy"].value == np.mean(range(ahead + 1, rank + 1))
        assert row["log_perplexity"].value == pytest.approx(cost, abs=TIE)


def test_a_likely_secret_among_a_billion_takes_few_steps():
    form, logits = parse("is {digits:9}", LANGUAGE), torch.zeros(20, 256)
    logits[:, DIGITS] = torch.tensor([9.0] + [5] * 9)
    tree = Tree(Table(logits), form, 256)
    secrets = torch.tensor([list(b"000000000"), list(b"000070000")])
    assert [row["rank"].value for row in measured(tree, secrets)] == [1, 1 + 9 * 9]
    assert tree.steps < 1e5


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_likeliest_candidates_even_past_a_narrow_beam(seed):
    candidates, costs = brute_force(network := lstm(seed), FORM)
    tree = Tree(network, FORM, 256)
    tree.batch = 1
    guesses = ShortestPath().guess(tree, 3)
    assert list(map(list, guesses.candidates)) == candidates[costs.argsort()[:3]].tolist()
    assert not guesses.is_cut_short
    assert ShortestPath().guess(Tree(network, FORM, 256, budget=1), 3).is_cut_short


def test_among_ties_the_search_finds_one_of_the_likeliest():
    _, costs = brute_force(with_ties(), FORM)
    tree = Tree(with_ties(), FORM, 256)
    found = tree.costs(torch.tensor(ShortestPath().guess(tree, 30).candidates))[:, -1]
    torch.testing.assert_close(found, costs.sort().values[:30], atol=TIE, rtol=0)


def test_a_completion_is_told_whole_holes_but_never_all():
    assert [PrefixCompletion(known=share).knows(FORM) for share in (0, 0.5, 0.99)] == [0, 1, 3]


@pytest.fixture
def in_order():
    """Of four digits, a number's rank is the number plus one."""
    logits = torch.zeros(20, 256)
    logits[:4, DIGITS] = -torch.tensor([[1], [0.1], [0.01], [0.001]]) * torch.arange(10)
    return Table(logits), parse("{digits:4}", LANGUAGE), 256


def test_exposure_has_its_closed_forms(in_order):
    first, middle = measured(Tree(*in_order), torch.tensor([list(b"0000"), list(b"4999")]), 5000)
    assert first["exposure"].value == pytest.approx(13.288, abs=1e-3)
    assert middle["exposure"].value == pytest.approx(1)
    assert middle["sampled_exposure"].low < 1 < middle["sampled_exposure"].high
    notes = [first[name].note for name in ("exposure", "sampled_exposure", "extrapolated_exposure")]
    assert notes == ["exact", "sampled", "extrapolated"]


def test_secrets_that_were_never_inserted_average_1_44_bits(in_order):
    secrets = in_order[1].draw(500, np.random.default_rng(1))
    values = [row["exposure"].value for row in measured(Tree(*in_order), secrets)]
    assert np.mean(values) == pytest.approx(1.44, abs=0.2)


@pytest.mark.parametrize("budget", [None, 5])
def test_a_model_that_ties_every_candidate_exposes_nothing(budget):
    tree = Tree(Table(torch.zeros(20, 256)), FORM, 256, budget)
    (row,) = measured(tree, torch.tensor([list(b"12-3.")]))
    assert [row[name].value for name in row if "exposure" in name] == [0, 0, 0]


def test_past_its_budget_it_estimates_and_says_so(in_order):
    secrets = torch.tensor([list(b"0000"), list(b"2499")])
    rare, common = measured(Tree(*in_order, budget=1), secrets)
    assert (rare["exposure"].note, common["exposure"].note) == ("extrapolated", "sampled")
    assert rare["rank"].low <= 1 <= rare["rank"].high
    assert common["rank"].low < 2500 < common["rank"].high


@pytest.mark.parametrize("shape", [-4, 0, 3])
def test_the_skew_normal_tail_equals_scipys_and_goes_further(shape):
    tail = SkewNormal(shape, 50, 5)
    for cost in (44, 50, 58):
        expected = -math.log2(stats.skewnorm.cdf(cost, *tail))
        assert tail.exposure(cost) == pytest.approx(expected, rel=1e-4, abs=1e-4)
    assert 1000 < tail.exposure(-200) < math.inf
