"""Linear algebra on Markov chains with rewards."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from pomdp_learn.core.arrays import Array

_DIRECT_SIZE = 2000
_LEAK = 1e-14  # keeps a chain solvable where some way out is lost to rounding


def discounted_values(chain: sparse.csr_array, rewards: Array, discount: float) -> Array:
    """[state]: v = rewards + discount * chain v, for `chain` [state, next state]."""
    return _solve(discount * chain, rewards)


def closed_classes(chain: sparse.csr_array) -> list[Array]:
    """The sets of states that reach each other and nothing else."""
    count, label = csgraph.connected_components(chain, connection="strong")
    source, target = (label[part] for part in chain.nonzero())
    leaky = np.zeros(count, bool)
    leaky[source[source != target]] = True
    members = np.split(np.argsort(label, kind="stable"), np.cumsum(np.bincount(label))[:-1])
    return [states for states, leaks in zip(members, leaky, strict=True) if not leaks]


def long_run_distribution(chain: sparse.csr_array, start: Array) -> Array:
    """[state]: the share of time spent there from `start` [state], even if the chain is periodic
    or reducible."""
    classes = closed_classes(chain)
    chain = (1 - _LEAK) * chain
    passing = np.setdiff1d(np.arange(len(start)), np.concatenate(classes))
    arrivals = start + _solve(chain[passing][:, passing].T, start[passing]) @ chain[passing]
    shares = np.zeros(len(start))
    for states in classes:
        # The stationary distribution is the expected visits between two returns to one state.
        inner = chain[states][:, states]
        anchor = int(inner.sum(axis=0).argmax())
        rest = np.delete(np.arange(len(states)), anchor)
        visits = _solve(inner[rest][:, rest].T, inner[[anchor]][:, rest].toarray()[0])
        visits = np.insert(visits, anchor, 1.0)
        shares[states] = arrivals[states].sum() * visits / visits.sum()
    return shares / shares.sum()


def _solve(matrix: sparse.sparray, constant: Array) -> Array:
    """x = constant + matrix x."""
    if not len(constant):
        return constant
    system = sparse.csc_array(sparse.eye_array(len(constant)) - matrix)
    if len(constant) > _DIRECT_SIZE:  # factors of a large, tangled chain fill in
        solution, failed = linalg.gmres(system, constant, rtol=1e-12, restart=60, maxiter=10)
        if not failed:
            return solution
    return np.atleast_1d(linalg.spsolve(system, constant))
