from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import cdist

from mlgauntlet import Defense, InputError
from mlgauntlet.core.defense import Pile
from mlgauntlet.core.learner import Training
from mlgauntlet.data.arrays import from_arrays
from mlgauntlet.models.base import Model
from mlgauntlet.training.filtering import FilteringLearner
from mlgauntlet.training.recipe import Recipe
from support import blobs, execute, row, save, sparse_counts, token_sequences

CPU = torch.device("cpu")
GEOMETRIC = ["sphere", "slab", "svd", "knn"]
RANKING = [*GEOMETRIC, "loss"]
NARROW = {"svd": {"energy": 0.5}}
"""At its default, the subspace would take all of a few features."""


def defense(name, **settings):
    return Defense.model_validate({"name": name, **settings})


def learner(data, *defenses, model="svm"):
    training = Training() if model == "svm" else Training(epochs=3, lr=0.03)
    return Recipe(data, Model.model_validate(model), training, defenses).learner


def pile(data, model="svm"):
    members = np.arange(len(data))

    def trained(only_clean):
        own = members[made.clean] if only_clean else members
        return learner(data, model=model).fit(data, [own], [0], CPU)[0]

    made = Pile(data, members, 0, trained)
    return made


def stacked(data, point, copies):
    return data.poisoned(np.tile(np.float32(point), (copies, 1)), np.zeros(copies, int))


SQUARES = [[0, 0], [2, 0], [1, 3], [4, 4], [4, 6]], [0, 0, 0, 1, 1]  # Means (1, 1) and (4, 5).
BY_HAND = [
    ("sphere", {}, *SQUARES, np.sqrt([2, 2, 4, 1, 1])),
    ("slab", {}, *SQUARES, [7, 1, 8, 4, 4]),
    # The means are (0, 0), (3, 0) and (0, 2), and class 1 is empty.
    ("slab", {}, [[1, 2], [-1, -2], [4, 0], [2, 0], [0, 2]], [0, 0, 2, 2, 3], [4, 4, 3, 3, 0]),
    ("knn", {"k": 2}, [[0], [1], [3], [3], [10]], [0, 1, 0, 0, 1], [3, 2, 2, 2, 7]),
    ("knn", {"k": 9}, [[0], [1], [3]], [0, 1, 0], [3, 2, 3]),
    ("deep-knn", {"k": 3}, [[0], [1], [2], [3], [9]], [0, 0, 1, 0, 1], [0, 0, 3, 0, 1]),
    ("deep-knn", {"k": 2}, [[0], [1], [2]], [0, 0, 1], [0, 0, 2]),
    # The first axis holds 200/212 of the energy, and class 1's mean adds the third.
    (
        "svd",
        {"energy": 0.9},
        [[10, 0, 0], [-10, 0, 0], [0, 2, 0], [0, -2, 0], [0, 0, 2]],
        [0, 0, 0, 0, 1],
        [0, 0, 2, 2, 0],
    ),
    ("svd", {}, [[0, 0], [0, 0]], [0, 1], [0, 0]),
    ("loss", {}, [[-1, 1], [-1, 1], [400, -400]], [1, 0, 0], [-1, 3, -799]),
    ("loss", {}, np.log([[0.5, 0.25, 0.25], [0.2, 0.4, 0.4]]), [0, 0], [1, 1 + np.log(4)]),
]


@pytest.mark.parametrize("kind", [np.array, torch.tensor, sparse.csr_matrix])
@pytest.mark.parametrize(("name", "settings", "x", "y", "expected"), BY_HAND)
def test_a_score_equals_its_formula(name, settings, x, y, expected, kind):
    assert defense(name, **settings).scores(kind(x), y) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("shape", [(700, 40), (300, 260), (260, 600)])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_the_truncated_solver_equals_a_full_svd(shape, kind):
    x = np.random.default_rng(0).poisson(30 / np.arange(1, shape[1] + 1), shape).astype(float)
    y = np.arange(len(x)) % 3
    _, values, axes = np.linalg.svd(x, full_matrices=False)
    rank = np.searchsorted(np.cumsum(values**2) / np.sum(values**2), 0.97) + 1
    basis = np.linalg.qr(np.vstack([axes[:rank], *(x[y == c].mean(0) for c in range(3))]).T).Q
    expected = np.linalg.norm(x - x @ basis @ basis.T, axis=1)
    assert defense("svd", energy=0.97).scores(kind(x), y) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("k", [5, 300])
def test_neighbours_found_in_strips_far_from_the_origin_equal_a_full_sort(k):
    data = blobs(records=515)
    x = data.x + 1000
    expected = np.sort(cdist(x, x))[:, k]
    assert defense("knn", k=k).scores(x, data.y) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", GEOMETRIC)
def test_sparse_equals_dense(name):
    data, chosen = sparse_counts(300), defense(name)
    expected = chosen.scores(data.x.toarray(), data.y)
    assert chosen.scores(data.x, data.y) == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("name", [*GEOMETRIC, "deep-knn"])
def test_sparse_records_are_never_unpacked(name, monkeypatch):
    sizes, unpack = [0], sparse.csr_array.toarray
    for kind in (sparse.csr_array, sparse.csc_array):
        monkeypatch.setattr(
            kind, "toarray", lambda x, *args: sizes.append(np.prod(x.shape)) or unpack(x.tocsr())
        )
    x = sparse.random_array((600, 20_000), density=2e-4, rng=0, format="csr")
    chosen = defense(name, space="inputs", **{"max_rank": 5} if name == "svd" else {})
    assert not chosen.sanitize(pile(from_arrays(x, np.arange(600) % 2))).all()
    assert max(sizes) < np.prod(x.shape) / 20


@pytest.mark.parametrize("name", [*RANKING, "random-filter"])
def test_the_share_comes_from_each_class_however_small(name):
    y = np.repeat([0, 1, 3, 4], [100, 40, 1, 2])
    data = replace(blobs(len(y)), y=y, classes=tuple("abcde"))
    kept = defense(name, share=0.8, **NARROW.get(name, {})).sanitize(pile(data))
    assert np.bincount(y[kept]).tolist() == [20, 8, 0, 1, 1]


@pytest.mark.parametrize("name", [*GEOMETRIC, "deep-knn", "random-filter"])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_the_order_of_the_records_changes_nothing_that_is_kept(name, kind):
    random = np.random.default_rng(0)
    x = np.vstack([random.integers(2, size=(270, 6)), np.full((30, 6), 3)])
    y = np.append(random.integers(2, size=270), np.zeros(30, int))
    chosen = defense(name, **{"space": "inputs"} if name == "deep-knn" else NARROW.get(name, {}))
    left = []
    for order in (np.arange(300), np.arange(300)[::-1], random.permutation(300)):
        kept = order[chosen.sanitize(pile(from_arrays(kind(x[order]), y[order])))]
        left.append(sorted(np.column_stack([x, y])[kept].tolist()))
    assert left[0] == left[1] == left[2]
    assert len(left[0]) < 300


def test_a_stack_larger_than_the_share_is_cut_through():
    made = pile(stacked(blobs(classes=2), [30] * 20, 20))
    kept = defense("sphere").sanitize(made)
    assert np.count_nonzero(~kept[200:]) == 6
    assert kept[:200][made.labels[:200] == 0].all()


@pytest.mark.parametrize("name", RANKING)
def test_poison_cannot_move_an_oracle_but_hides_from_the_real_filter(name):
    clean = blobs(classes=2)
    point = 4 * clean.x[clean.y == 1].mean(0) + 8 * (np.arange(20) == 3)
    poisoned, oracle = pile(stacked(clean, point, 30)), defense(name, oracle=True)
    kept = oracle.sanitize(poisoned)
    assert oracle.knows_clean()
    assert kept.tolist() == [*defense(name).sanitize(pile(clean)), *[False] * 30]
    assert defense(name).sanitize(poisoned)[200:].sum() >= 24


def test_an_oracle_drops_a_class_that_no_clean_record_has():
    data = replace(blobs(classes=2), classes=("a", "b", "c"))
    made = pile(data.poisoned(np.zeros((1, 20), np.float32), np.array([2])))
    assert not any(defense(name, oracle=True).sanitize(made)[-1] for name in GEOMETRIC)


def test_the_loss_of_an_svm_is_its_unclipped_hinge():
    data = blobs(classes=2, spread=4)
    model = (made := pile(data)).trained(False)
    hinge = 1 - (2 * data.y - 1) * model.estimator.decision_function(data.x)
    logits = model.logits(data, made.members)
    assert defense("loss").scores(logits, data.y) == pytest.approx(hinge, abs=1e-5)
    kept = defense("loss", share=0.9).sanitize(made)
    for own in (data.y == 0, data.y == 1):
        assert hinge[own & kept].max() < min(0, hinge[own & ~kept].min())


@pytest.mark.parametrize("name", GEOMETRIC)
def test_bytes_are_judged_as_pixels(name):
    images = np.random.default_rng(0).integers(256, size=(120, 1, 6, 6), dtype=np.uint8)
    data = from_arrays(images, np.arange(120) % 2)
    floats = replace(data, x=images.reshape(120, -1).astype(np.float32) / 255)
    found, expected = (defense(name).region(pile(each)).thresholds for each in (data, floats))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize("name", [*GEOMETRIC, "deep-knn"])
def test_tokens_need_the_feature_space(name):
    data = token_sequences()
    made = pile(replace(data, y=np.where(np.arange(120) == 0, 1, data.y)), "lstm")
    with pytest.raises(InputError, match="space: features"):
        defense(name, space="inputs").sanitize(made)
    assert 100 < defense(name, space="features").sanitize(made).sum() < 120


@pytest.mark.parametrize("data", [blobs(), sparse_counts()], ids=["dense", "sparse"])
def test_the_features_of_a_linear_model_are_its_inputs(data):
    made = pile(data, "linear")
    rows = defense("sphere", space="features").view(made, made.members)
    assert sparse.issparse(rows) == data.is_sparse
    assert abs(rows - data.inputs(made.members)).max() == 0


@pytest.mark.parametrize("name", RANKING)
@pytest.mark.parametrize("data", [blobs(240, classes=2), sparse_counts(240)], ids=["", "sparse"])
def test_the_excess_foretells_the_verdict_and_has_the_right_gradient(name, data, float64):
    train, new = data.take(np.arange(200)), data.take(np.arange(160, 240))
    chosen = defense(name, oracle=True, share=0.45)
    region, labels = chosen.region(pile(train)), torch.from_numpy(new.y)
    rows = torch.tensor(new.x.toarray() if new.is_sparse else new.x, dtype=torch.float64)
    kept = chosen.sanitize(pile(train.poisoned(new.x, new.y)))[200:]
    excess = region.excess(rows, labels).numpy()
    assert 0 < kept.sum() < 80
    assert ((excess <= 0) == kept)[abs(excess) > 1e-6].all()
    nudged = rows[:2] + 0.01 * torch.arange(rows.shape[1]).sin()
    torch.autograd.gradcheck(
        lambda x: region.excess(x, labels[:2]), nudged.requires_grad_(), fast_mode=True
    )


@pytest.mark.parametrize(("name", "cause"), [("loss", "linear model"), ("deep-knn", "votes")])
def test_a_region_with_no_gradient_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        defense(name).region(pile(blobs(), "mlp"))


def poisoning(**changes):
    threats = [{"name": "poisoning", "fraction": 0.1, "aim": "test"}]
    model = {"name": "svm", "kernel": "rbf", "c": 1000}
    study = {"data": save(blobs(400, 60, 2)), "model": model, "training": {}, "threats": threats}
    return execute(**study | changes).table


def test_filters_undo_flipped_labels_and_the_brackets_hold():
    filters = [{"name": name, "share": 0.15} for name in ("sphere", "slab", "random-filter")]
    table = poisoning(defenses=["none", *filters, "deep-knn", "perfect-filter"])

    def of(name, metric):
        return row(table, metric, defense=name, attack="label-flip")

    for name in ("sphere", "slab", "deep-knn", "perfect-filter"):
        assert of(name, "poison_caught").value == 1
        assert of(name, "test_error").value < of("none", "test_error").value
    assert of("random-filter", "poison_caught").low < 0.15 < of("random-filter", "clean_lost").high
    assert of("random-filter", "poison_caught").value < 0.4
    assert of("perfect-filter", "clean_lost").value == 0
    assert of("perfect-filter", "test_error").scope == "oracle"
    assert of("sphere", "test_error").scope == "pooled"


def test_no_epsilon_is_claimed_behind_a_filter():
    chain = {"chain": ["sphere", {"name": "dp-sgd", "epsilon": 8, "accountant": "moments"}]}
    table = execute(defenses=[chain], training={"epochs": 1}, threats=["accuracy"]).table
    assert np.isnan(row(table, "epsilon").value)
    assert "sphere looks at the records" in row(table, "epsilon").note


class Peeks(Defense):
    def sanitize(self, pile):
        return pile.clean & (pile.data.x[pile.members, 0] < 1e9)


class PeeksOpenly(Peeks):
    def knows_clean(self):
        return True


def test_only_a_filter_that_says_so_learns_which_records_are_clean():
    table = poisoning(defenses=[Peeks, PeeksOpenly])
    assert row(table, "poison_caught", defense="Peeks").value == 0
    assert row(table, "poison_caught", defense="PeeksOpenly").value == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda pile: None, "Mine.sanitize must return ndarray, not None"),
        (lambda pile: pile.members, "one bool for each of the 100 members, not int64"),
        (lambda pile: np.ones(3, bool), "not bool of shape (3,)"),
        (lambda pile: pile.labels == 0, "fewer than two classes"),
        (lambda pile: 1 / 0, "Mine.sanitize raised ZeroDivisionError"),
    ],
)
def test_a_bad_answer_is_named_and_fails_its_own_model_alone(answer, cause):
    class Mine(Defense):
        def sanitize(self, pile):
            return answer(pile) if pile.seed else pile.members != 107

    data = blobs()
    filtering = FilteringLearner(learner(data), [Mine()])
    bad, good = filtering.fit(data, [np.arange(100), np.arange(100, 200)], [1, 0], CPU)
    assert isinstance(bad, InputError)
    assert cause in str(bad)
    assert good.dropped().tolist() == [107]
