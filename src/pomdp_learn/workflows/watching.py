"""Telling a user how a run stands: on a bar, or through a function that may stop it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.progress import bar
from pomdp_learn.workflows.session import Session

ProgressCallback = Callable[[float, Session], None]
"""Is told the share of the budget that has been spent."""


@dataclass(frozen=True)
class Progress:
    """How a run of `learn` stands.

    share: how much of the budget has been spent, from 0 to 1.
    steps, episodes: how many there have been.
    reward: the latest mean on the learning curve, exploration included: an episode's discounted
        return or, if continuing, the reward a step. It is None until there is one.
    policy: the best so far.
    """

    share: float
    steps: int
    episodes: int
    reward: float | None
    policy: Policy

    @classmethod
    def of(cls, share: float, session: Session) -> "Progress":
        rewards = (point["reward"] for point in reversed(session.curve.points))
        reward = next((reward for reward in rewards if reward is not None), None)
        return cls(share, session.steps, session.episodes, reward, session.learner.policy())


Callback = Callable[[Progress], bool | None]
"""Stops the run by returning False, as in Stable-Baselines3."""


@contextmanager
def watched(
    progress: ProgressCallback | bool | None, callback: Callback | None
) -> Iterator[ProgressCallback | None]:
    """What to call as a run goes on, for the `progress` that a user gave. Both are checked."""
    if not (callback is None or callable(callback)):
        raise PomdpError(f"callback must be a function, not {callback!r}")
    if not (progress is None or isinstance(progress, bool) or callable(progress)):
        raise PomdpError(f"progress must be True, False or a function, not {progress!r}")
    if progress is not True:
        yield progress or None
        return
    with bar("Learning") as show:
        yield lambda share, session: show(share, counts(session))


def counts(session: Session) -> str:
    return f"{session.steps:,} steps, {session.episodes:,} episodes"
