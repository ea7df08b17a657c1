"""How long computations keep to a time budget, and keep a progress bar moving.

Long loops call `tick`. Work that can be given up goes in an `at_most` block. Outside `paced`, or
with no deadline, neither changes any result.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

from pomdp_learn.core.deadline import NEVER, Deadline

Result = TypeVar("Result")

_WAKING_SECONDS = 0.1


class OutOfTime(BaseException):
    """Raised by `tick`. It is no failure, so handlers of those must not take it for one."""


class _Pace(NamedTuple):
    deadline: Deadline = NEVER
    strict: bool = False
    on_tick: Callable[[], None] | None = None


_UNPACED = _Pace()
_pace = ContextVar("pace", default=_UNPACED)


@contextmanager
def paced(
    deadline: Deadline, on_tick: Callable[[], None] | None = None, strict: bool = True
) -> Iterator[None]:
    """Within the block, each `tick` calls `on_tick`, and raises OutOfTime after the `deadline`.

    If not `strict`, the block is always finished, and only its `at_most` parts are given up.
    """
    token = _pace.set(_Pace(deadline, strict, on_tick))
    try:
        yield
    finally:
        _pace.reset(token)


def tick() -> None:
    """Mark a point where the work can be watched, or given up."""
    deadline, strict, on_tick = _pace.get()
    if on_tick:
        with paced(NEVER):  # it may be a user's function, with long loops of its own
            on_tick()
    if strict and deadline.passed:
        raise OutOfTime


@contextmanager
def at_most(share: float) -> Iterator[None]:
    """Leave the block at the first `tick` after it has had this share of the time that is left."""
    pace = _pace.get()
    try:
        with paced(pace.deadline.share(share), pace.on_tick):
            yield
    except OutOfTime:
        tick()


def is_timed() -> bool:
    """Whether the work under way has a deadline."""
    return _pace.get().deadline.is_set


def map_in(pool: Executor, job: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """`pool.map`, whose threads keep to this one's deadline. Only this one calls `on_tick`."""
    deadline, strict, _ = _pace.get()
    with paced(deadline, None, strict):
        jobs = [pool.submit(copy_context().run, job, *own) for own in zip(*arguments, strict=False)]
    while wait(jobs, _WAKING_SECONDS).not_done:
        tick()
    return [done.result() for done in jobs]
