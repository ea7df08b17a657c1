"""How the paper's two algorithms choose what to try, and which t-step policy is best."""

import math

import numpy as np

from pomdp_learn.core.arrays import Array
from pomdp_learn.core.errors import LimitError
from pomdp_learn.learners.homing.cycle import TreePolicy, reachable
from pomdp_learn.learners.homing.tree import CountedTree, Rule

MOST_POLICIES = 100_000
MOST_HISTORIES = 200_000
_CONFIDENCE = 3.0
_VISITS_BEFORE_ELIMINATION = 30


class ByInduction:
    """Algorithm 2: count what follows each history, and plan by backward induction."""

    def best_policy(self, tree: CountedTree, horizon: int, rule: Rule) -> TreePolicy:
        q, error = tree.backward_induction(horizon, rule)
        scores = np.where(tree.counts > 0, q - rule.pessimism * error, -np.inf)
        return tree.policy_of(horizon, scores.argmax(axis=1), rule)

    def exploration_policy(self, tree: CountedTree, horizon: int, eliminate: bool) -> Array:
        """[history, action] probabilities, even among the actions that may yet be best there.

        With `eliminate`, an action goes once Q + 3 error < max (Q - 3 error).
        """
        q, error = tree.backward_induction(horizon)
        floor = (q - _CONFIDENCE * error).max(axis=1, keepdims=True)
        plausible = (
            (q + _CONFIDENCE * error >= floor)
            | (tree.counts < _VISITS_BEFORE_ELIMINATION)
            | (not eliminate)
        )
        # A new last step makes earlier verdicts stale, until it has been tried behind them too.
        plausible |= _undersampled(tree, horizon)
        return plausible / plausible.sum(axis=1, keepdims=True)

    def check_fits(self, tree: CountedTree, horizon: int) -> None:
        if len(tree.histories) > MOST_HISTORIES:
            raise LimitError(
                f"the tree for horizon {horizon} would pass {MOST_HISTORIES:,} histories"
            )

    def log_theory_runs(self, horizon: int, actions: int, symbols: int) -> float:
        """ln k1, for k1 = (A O)^(4t) t^4 ln(2 t^2 (A O)^t): A actions, O symbols, horizon t."""
        size = math.log(actions * symbols)
        return (
            4 * horizon * size
            + 4 * math.log(horizon)
            + math.log(2 * math.log(horizon) + math.log(2) + horizon * size)
        )

    def theory_repeats(self, horizon: int, actions: int, symbols: int) -> float:
        """log2(t^2 (A O)^t) repeats of the homing strategy."""
        return math.log2(horizon**2) + horizon * math.log2(actions * symbols)


class ByEnumeration:
    """Algorithm 1: list every t-step policy, try them, and keep the best mean.

    A run counts toward every policy that would have acted as it did.
    """

    def best_policy(self, tree: CountedTree, horizon: int, rule: Rule) -> TreePolicy:
        policies, means, errors = _policies(tree, horizon)
        best = policies[(means - rule.pessimism * errors).argmax(), None]
        return tree.policy_of(horizon, _choice_counts(tree, best).argmax(axis=1), rule)

    def exploration_policy(self, tree: CountedTree, horizon: int, eliminate: bool) -> Array:
        """[history, action] probabilities that amount to running a random policy of those left."""
        policies, means, errors = _policies(tree, horizon)
        if eliminate and not _undersampled(tree, horizon).any():
            policies = policies[
                means + _CONFIDENCE * errors >= (means - _CONFIDENCE * errors).max()
            ]
        rare = eliminate & (tree.counts < _VISITS_BEFORE_ELIMINATION)
        counts = _choice_counts(tree, policies) + rare * len(policies)
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def check_fits(self, tree: CountedTree, horizon: int) -> None:
        _check_policy_count(tree, horizon)

    def log_theory_runs(self, horizon: int, actions: int, symbols: int) -> float:
        """ln(N k1), for k1 = t^4 ln(t^2 N) runs of each of the N policies of t steps."""
        log_policies = math.log(actions) * sum(float(symbols) ** depth for depth in range(horizon))
        log_term = math.log(max(1, 2 * math.log(horizon) + log_policies))
        return log_policies + 4 * math.log(horizon) + log_term

    def theory_repeats(self, horizon: int, actions: int, symbols: int) -> float:
        """log2(1 / epsilon) repeats of the homing strategy, for epsilon = 1 / t^2."""
        return math.log2(horizon**2)


def pairs_to_measure(tree: CountedTree, probabilities: Array, horizon: int) -> int:
    """How many (history, action) pairs exploring by `probabilities` still has to measure."""
    return int(np.count_nonzero(probabilities[reachable(tree.histories, probabilities, horizon)]))


def _undersampled(tree: CountedTree, horizon: int) -> Array:
    """Whether each (history, action) before the last step has few runs that reached the horizon."""
    histories = tree.histories
    complete = tree.counts * (histories.depth == horizon - 1)[:, None]
    for depth in range(horizon - 1, 0, -1):
        level = np.flatnonzero(histories.depth == depth)
        np.add.at(
            complete,
            (histories.parent[level], histories.action[level]),
            complete[level].sum(axis=1),
        )
    return (complete < _VISITS_BEFORE_ELIMINATION) & (histories.depth < horizon - 1)[:, None]


def _children(tree: CountedTree, horizon: int) -> dict[tuple[int, int], list[int]]:
    """The histories that extend each (history, action)."""
    histories = tree.histories
    children: dict[tuple[int, int], list[int]] = {}
    for child in np.flatnonzero((histories.depth > 0) & (histories.depth < horizon)).tolist():
        children.setdefault(
            (int(histories.parent[child]), int(histories.action[child])), []
        ).append(child)
    return children


def _check_policy_count(tree: CountedTree, horizon: int) -> None:
    """Refuse too many policies: N(h) = sum_a prod N(h'), over the children h' of (h, a)."""
    children, actions = _children(tree, horizon), tree.counts.shape[1]

    def count(history: int) -> int:
        return sum(
            math.prod(map(count, children.get((history, action), []))) for action in range(actions)
        )

    if (total := count(0)) > MOST_POLICIES:
        raise LimitError(
            f"horizon {horizon} has about 10^{math.log10(total):.0f} policies over the histories "
            f"seen, and at most {MOST_POLICIES:,} can be listed; homing-tree goes further"
        )


def _policies(tree: CountedTree, horizon: int) -> tuple[Array, Array, Array]:
    """Every policy over the histories seen, with its mean total reward and standard error.

    A policy is a row of the cells (history * actions + action) that it uses, padded with -1.
    """
    _check_policy_count(tree, horizon)
    children, actions = _children(tree, horizon), tree.counts.shape[1]
    rewards, probabilities, counts = (
        tree.mean_rewards(),
        tree.branch_probabilities(horizon),
        np.maximum(tree.counts, 1),
    )
    variances = (tree.totals[2] / counts - rewards**2).clip(0) / counts
    variances += np.ptp(rewards) ** 2 / 4 / counts**2

    def listing(history: int) -> tuple[Array, Array, Array]:
        options = []
        for action in range(actions):
            cells, mean = np.array([[history * actions + action]]), np.zeros(1)
            variance, square = variances[history, action, None], np.zeros(1)
            for child in children.get((history, action), []):
                below, below_mean, below_variance = listing(child)
                left, right = np.divmod(np.arange(len(cells) * len(below)), len(below))
                cells = np.hstack([cells[left], below[right]])
                mean = mean[left] + probabilities[child] * below_mean[right]
                square = square[left] + probabilities[child] * below_mean[right] ** 2
                variance = variance[left] + probabilities[child] ** 2 * below_variance[right]
            variance = variance + (square - mean**2).clip(0) / counts[history, action]
            options.append((cells, rewards[history, action] + mean, variance))
        width = max(cells.shape[1] for cells, *_ in options)
        padded = [
            np.pad(c, ((0, 0), (0, width - c.shape[1])), constant_values=-1) for c, *_ in options
        ]
        return (
            np.vstack(padded),
            np.concatenate([o[1] for o in options]),
            np.concatenate([o[2] for o in options]),
        )

    cells, means, variance = listing(0)
    return cells, means, np.sqrt(variance)


def _choice_counts(tree: CountedTree, policies: Array) -> Array:
    """[history, action]: how many of these policies take the action there."""
    return np.bincount(policies[policies >= 0], minlength=tree.counts.size).reshape(
        tree.counts.shape
    )
