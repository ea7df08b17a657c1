"""Sharing a run's seconds among acting, refitting, concluding and writing the results."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

from pomdp_learn.core.deadline import Deadline

# What is kept back for each: a share of the budget, and the time of so many refits.
_CONCLUDING = 0.03, 3.0
_WRITING = 0.03, 0.5
_WRITING_SECONDS = 0.5
_MOST_KEPT = 0.6
_GUESS_A_STEP, _LARGEST_GUESS = 5e-5, 0.15  # in seconds, and as a share of the budget
_GRACE = 0.04
_LONGEST = 3


@dataclass
class Timetable:
    """A run must end by its `deadline`, and has results to write if `with_folder`.

    What is to come is judged from the few `longest` refits so far, in seconds. Until those are
    timed, a resumed run guesses from its `earlier_steps`.
    """

    deadline: Deadline
    with_folder: bool
    earlier_steps: int = 0
    longest: tuple[float, ...] = ()

    @property
    def refit(self) -> float:
        """The seconds that the next refit may take."""
        if len(self.longest) < _LONGEST:
            guess = min(_GUESS_A_STEP * self.earlier_steps, _LARGEST_GUESS * self.deadline.seconds)
            return max([guess, *self.longest])
        return fmean(self.longest)

    @property
    def learning(self) -> Deadline:
        """When to stop acting and refitting."""
        return self._before(self._kept(*_CONCLUDING) + self._writing)

    @property
    def concluding(self) -> Deadline:
        """When to give up on a conclusion, for the last policy that was tested."""
        return self._before(self._writing, _GRACE)

    @property
    def refit_fits(self) -> bool:
        """One that is short of time gives up its search, which is about half of it."""
        return self.learning.left > self.refit / 2

    @contextmanager
    def timing_refit(self) -> Iterator[None]:
        began = self.deadline.elapsed
        yield
        self.longest = tuple(sorted([*self.longest, self.deadline.elapsed - began])[-_LONGEST:])

    @property
    def _writing(self) -> float:
        wanted = self._kept(*_WRITING) + _WRITING_SECONDS
        return min(wanted, _MOST_KEPT * self.deadline.seconds / 2) if self.with_folder else 0.0

    def _kept(self, share: float, refits: float) -> float:
        return share * self.deadline.seconds + refits * self.refit

    def _before(self, kept: float, grace: float = 0.0) -> Deadline:
        if not self.deadline.is_set:
            return self.deadline
        whole = self.deadline.seconds
        return self.deadline._replace(seconds=whole * (1 + grace) - min(kept, _MOST_KEPT * whole))
