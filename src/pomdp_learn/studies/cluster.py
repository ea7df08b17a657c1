"""Doing a study's runs on a Dask cluster."""

import queue
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pomdp_learn.core.errors import PomdpError, explained
from pomdp_learn.core.extras import optional_module
from pomdp_learn.studies.design import Arm
from pomdp_learn.studies.workers import KILLED, Finished, perform

_CONNECT_SECONDS = 4
_FIRST_WORKER_SECONDS = 60
_LOST_WORKER_SECONDS = 30
_RUNS_A_THREAD = 3
_LOST_SCHEDULER = "the Dask scheduler was lost; run the study again to resume it"


def dask_client(address: str) -> Any:
    distributed = optional_module("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise PomdpError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def on_cluster(runs: Iterable[tuple[Arm, int]], client: Any) -> Iterator[Finished]:
    """Dask redoes the runs of a lost worker, and after a few losses blames all that it held.

    So those that it blames are tried again at the end, one at a time.
    """
    blamed = []
    for finished in _submitted(runs, client, alone=False):
        if finished.result == KILLED:
            blamed.append((finished.arm, finished.seed))
        else:
            yield finished
    yield from _submitted(blamed, client, alone=True)


def _submitted(runs: Iterable[tuple[Arm, int]], client: Any, alone: bool) -> Iterator[Finished]:
    distributed = optional_module("distributed", "dask")
    waiting = iter(runs)
    out: dict[str, tuple[Any, Arm, int]] = {}
    done: queue.SimpleQueue[Any] = queue.SimpleQueue()
    patience, last_seen = _FIRST_WORKER_SECONDS, time.monotonic()
    while True:
        if threads := _threads(client):
            patience, last_seen = _LOST_WORKER_SECONDS, time.monotonic()
        room = 1 if alone else max(_RUNS_A_THREAD * threads, 1)
        for arm, seed in islice(waiting, max(room - len(out), 0)):
            future = client.submit(perform, arm, seed, pure=False)
            out[future.key] = future, arm, seed
            future.add_done_callback(done.put)
        if not out:
            return
        try:
            future, arm, seed = out.pop(done.get(timeout=0.5).key)
        except queue.Empty:
            if time.monotonic() - last_seen > patience:
                raise PomdpError(
                    f"the Dask scheduler has had no workers for {patience} seconds; start some, "
                    "and run the study again to resume it"
                ) from None
            continue
        if future.cancelled():
            raise PomdpError(_LOST_SCHEDULER)
        try:
            # A result that went down with its worker is worked out again, if there is another.
            result = future.result(timeout=_LOST_WORKER_SECONDS)
        except TimeoutError:
            out[future.key] = future, arm, seed
            future.add_done_callback(done.put)
            continue
        except distributed.KilledWorker:
            result = KILLED
        except Exception as error:
            result = explained(error)
        yield Finished(arm, seed, result)


def _threads(client: Any) -> int:
    if client.status != "running":
        raise PomdpError(_LOST_SCHEDULER)
    try:
        return sum(client.nthreads().values())
    except OSError:
        raise PomdpError(_LOST_SCHEDULER) from None
