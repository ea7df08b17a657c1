"""Finding what was decided together, since counting it twice would inflate the evidence."""

import numpy as np

from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.data.experience import Log, episode_numbers, episode_starts

_LARGE = 0.2  # of the steps
_CLEAR = 4  # standard errors
_LEAST_EXCESS = 0.2
_NEARLY_ALWAYS = 0.9
_MOST_COPIES = 10
_FEW_REWARDS = 32
_MOST_STEPS = 100_000


def groups_in(log: Log) -> tuple[Array | None, tuple[str, ...]]:
    """A number [step] for each set of steps that were decided together, and a note if the user did
    not name them. None if each episode stands alone."""
    episodes = episode_numbers(log.steps)
    if log.groups is not None:
        return grouped(log.in_step_order(log.groups))[0], ()
    advice = "give --column group=NAME to choose another"
    if (found := _sharing_decisions(log, episodes)) is not None:
        name, groups = found
        return groups, (
            f"rows with the same {name!r} share their action far more often than chance allows, so "
            f"each of its {groups.max() + 1:,} values counts as one decision; {advice}",
        )
    if (copies := _repeats(log, episodes)) is not None:
        kind = "episodes" if log.steps["time"].any() else "rows"
        repeated = episodes[-1] - copies.max()
        return copies, (
            f"{repeated:,} {kind} repeat another exactly, and count only once as evidence",
        )
    return None, ()


def _sharing_decisions(log: Log, episodes: Array) -> tuple[str, Array] | None:
    """The column with the fewest values among those within which the action hardly varies.

    For two steps decided apart, 1{same action} / b has a mean of at most 1, where b is the later
    one's probability. Without those, the history may rightly fix the action.
    """
    steps, rng = log.steps, np.random.default_rng(0)
    taken, probabilities = steps["action"], steps["probability"]
    columns = {name: log.in_step_order(codes) for name, codes in log.unread.items()}
    if is_logged := not np.isnan(probabilities).any():
        cells = zip(log.table.names, log.table.cells.T, strict=True)
        columns |= {name: own[steps["observation"]] for name, own in cells}
    else:
        probabilities = (np.bincount(taken) / len(taken))[taken]
    sample, found = rng.permutation(len(steps))[:_MOST_STEPS], []
    for name, values in columns.items():
        order = sample[np.argsort(values[sample], kind="stable")]
        one, other = np.sort([order[:-1], order[1:]], axis=0)
        is_pair = (values[one] == values[other]) & (is_logged | (episodes[one] != episodes[other]))
        if is_pair.sum() < len(order) / 4:
            continue
        agree = (taken[one] == taken[other])[is_pair]
        ratios = agree / probabilities[other[is_pair]]
        least = max(_LEAST_EXCESS, _CLEAR * ratios.std() / len(ratios) ** 0.5)
        if ratios.mean() - 1 > least and agree.mean() > _NEARLY_ALWAYS:
            groups = np.unique(values, return_inverse=True)[1]
            if not _restates(groups, taken):
                found.append((name, groups))
    return min(found, key=lambda entry: entry[1].max(), default=None)


def _restates(values: Array, actions: Array) -> bool:
    """Whether one value stands for a common action, as a blank may for doing nothing."""
    pairs, example = grouped(values, actions)
    sizes, of_action = np.bincount(pairs), np.bincount(actions)[actions[example]]
    return bool((sizes > np.maximum(_NEARLY_ALWAYS * of_action, _LARGE * len(actions))).any())


def _repeats(log: Log, episodes: Array) -> Array | None:
    """[step]: a number that identical episodes share, if a join or a merge has copied them.

    Coarse logs repeat by chance. Copies show where rewards take many values and would not repeat
    if shuffled, or in numbers of copies that no sampling gives.
    """
    steps, rng = log.steps, np.random.default_rng(0)
    mixing = rng.integers(2**63, size=len(log.table.columns) + 1, dtype=np.uint64) | np.uint64(1)
    rows = np.zeros(len(log.table), np.uint64)
    for cells, factor in zip(log.table.cells.T, mixing, strict=False):
        rows = _stirred(rows + np.ascontiguousarray(cells).view(np.uint64) * factor)
    situations = _stirred(
        rows[steps["observation"]] + grouped(steps["time"], steps["action"])[0].astype(np.uint64)
    )

    def copies(rewards: Array) -> Array:
        hashes = _stirred(situations + _stirred(np.ascontiguousarray(rewards).view(np.uint64)))
        return np.unique(np.add.reduceat(hashes, episode_starts(steps)), return_inverse=True)[1]

    found = copies(steps["reward"])
    distinct = found.max() + 1
    if len(found) <= (1 + _LEAST_EXCESS) * distinct:
        return None
    # Rewards that the row fixes repeat too, and far more often.
    is_fine = len(np.unique(steps["reward"])) > _FEW_REWARDS
    is_fine &= len(found) <= _MOST_COPIES * distinct
    is_fine &= (1 + _LEAST_EXCESS) * distinct < copies(rng.permutation(steps["reward"])).max()
    return found[episodes] if is_fine or _is_unnatural(np.bincount(found)) else None


def _is_unnatural(copies: Array) -> bool:
    """If f[k] episodes occur k times, any sampling gives f[k]^2 <= (k + 1) / k f[k - 1] f[k + 1]
    but for noise, as the counts are a mixture of Poisson's."""
    counts = np.r_[np.bincount(copies), 0]
    low, high = (np.maximum(np.sqrt(counts) + side * _CLEAR / 2, 0) ** 2 for side in (-1, 1))
    k = np.arange(2, len(counts) - 1)
    return bool((low[k] ** 2 > (k + 1) / k * high[k - 1] * high[k + 1]).any())


def _stirred(hashes: Array) -> Array:
    """Products wrap round."""
    hashes = (hashes ^ hashes >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return hashes ^ hashes >> np.uint64(29)
