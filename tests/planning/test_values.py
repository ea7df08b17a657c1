import numpy as np
import pytest
from scipy import sparse
from support import (
    controller_from,
    dense_tables,
    model_from,
    random_controller_tables,
    uniform_policy,
)

import pomdp_learn as pl
from pomdp_learn.planning.chains import long_run_distribution


def dense_chain(tables, start, choices, moves):
    chain = np.einsum(
        "na,ast,ato,aonm->nsmt", choices, tables["transitions"], tables["emissions"], moves
    )
    size = len(start) * len(tables["start"])
    return (
        np.outer(start, tables["start"]).ravel(),
        chain.reshape(size, size),
        (choices @ tables["rewards"]).ravel(),
    )


@pytest.mark.parametrize("seed", range(5))
def test_exact_values_match_a_dense_solution(seed):
    tables, parts = dense_tables(seed), random_controller_tables(seed, 3)
    model = model_from(tables, discount=0.9)
    policy, (start, chain, rewards) = controller_from(model, *parts), dense_chain(tables, *parts)
    discounted = start @ np.linalg.solve(np.eye(9) - 0.9 * chain, rewards)
    assert pl.evaluate(policy, model).value == pytest.approx(discounted, rel=1e-10)
    average = start @ np.linalg.matrix_power(chain, 500) @ rewards
    assert pl.evaluate(policy, model, continuing=True).value == pytest.approx(average, rel=1e-10)
    total = sum(start @ np.linalg.matrix_power(chain, t) @ rewards for t in range(7))
    assert pl.evaluate(policy, pl.make(model, max_steps=7), discount=1).value == pytest.approx(
        total
    )


def test_long_run_shares_in_a_periodic_reducible_chain():
    chain = np.array([[0.5, 0.1, 0, 0.4], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    shares = long_run_distribution(sparse.csr_array(chain), np.eye(4)[0])
    assert shares == pytest.approx([0, 0.1, 0.1, 0.8])


def test_random_tiger_has_a_closed_form():
    assert pl.evaluate(uniform_policy("tiger"), "tiger").value == pytest.approx(
        (-91 / 3) / (1 - 0.95 / 3)
    )


def test_a_way_out_that_rounding_loses_gives_no_nan():
    chain = sparse.csr_array([[1, 1e-20, 0], [0, 0, 1], [0, 1, 0]])
    assert long_run_distribution(chain, np.eye(3)[0]) == pytest.approx([0, 0.5, 0.5])
