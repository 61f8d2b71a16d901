import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlgauntlet.metrics.games import solve, value_of_rates

OH_ET_AL = [
    [4.0, 6.6, 15.0, 22.2, 16.7, 9.9],
    [2.5, 2.3, 11.6, 18.5, 7.2, 4.9],
    [5.8, 7.6, 4.6, 23.6, 16.6, 9.1],
    [0.4, 0.8, 8.6, 5.8, 3.1, 1.4],
    [2.6, 2.2, 11.8, 18.1, 3.4, 4.3],
    [0.7, 0.9, 5.2, 9.5, 3.2, 2.0],
]
"""The recognition rates that the authors released, in percent."""
THIRDS = [1 / 3] * 3
KNOWN = {
    "matching pennies": ([[1, -1], [-1, 1]], 0, [0.5, 0.5], [0.5, 0.5]),
    "rock, paper, scissors": ([[0, 1, -1], [-1, 0, 1], [1, -1, 0]], 0, THIRDS, THIRDS),
    "odd or even": ([[-2, 3], [3, -4]], 1 / 12, [7 / 12, 5 / 12], [7 / 12, 5 / 12]),
    "a saddle point": ([[4, 9, 5], [1, 3, 2]], 3, [0, 1], [0, 1, 0]),
    "one row": ([[2, 7, 3]], 7, [1], [0, 1, 0]),
}


@pytest.mark.parametrize(("payoffs", "value", "rows", "columns"), KNOWN.values(), ids=KNOWN)
def test_a_game_with_a_known_solution(payoffs, value, rows, columns):
    found = solve(payoffs)
    assert [found.value, *found.rows, *found.columns] == pytest.approx([value, *rows, *columns])


def test_the_papers_matrix_has_its_value_and_mixture():
    found = solve(OH_ET_AL)
    assert found.value == pytest.approx(7.26, abs=0.005)
    assert found.rows == pytest.approx([0, 0, 0, 0.61, 0, 0.39], abs=0.005)


@given(st.integers(1, 7), st.integers(1, 7), st.integers(1, 9), st.integers(0, 999))
def test_neither_player_can_do_better(rows, columns, levels, seed):
    payoffs = np.random.default_rng(seed).integers(levels, size=(rows, columns)) - 3
    found = solve(payoffs)
    assert [found.rows.sum(), found.columns.sum()] == pytest.approx([1, 1])
    assert (found.rows @ payoffs).max() == pytest.approx(found.value, abs=1e-7)
    assert (payoffs @ found.columns).min() == pytest.approx(found.value, abs=1e-7)


def test_the_interval_covers_the_value_of_the_true_rates():
    rates, random = np.array(OH_ET_AL) / 100, np.random.default_rng(0)
    for _ in range(20):
        found = value_of_rates(random.binomial(500, rates), 500)
        assert 0.02 < found.low < 0.0726 < found.high < 0.16


@pytest.mark.parametrize("payoffs", [[1, 2], [[]], [[1, np.nan]]])
def test_refuses_what_is_no_game(payoffs):
    with pytest.raises(ValueError, match="matrix of finite numbers"):
        solve(payoffs)
