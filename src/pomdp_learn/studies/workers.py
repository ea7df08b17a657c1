"""Doing a study's runs, on local cores or on a Dask cluster."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.formats.table_sources import optional_module
from pomdp_learn.studies.design import Arm
from pomdp_learn.workflows.learning import learn

_CONNECT_SECONDS = 4
_WORKER_SECONDS = 60


class Outcome(NamedTuple):
    """A finished run's `result`, or else the `error` that stopped it."""

    key: str
    seed: int
    result: dict[str, Any] | None
    error: str | None


def perform(arm: Arm, seed: int) -> Outcome:
    """One run, on one core."""
    method: Any = arm.method
    try:
        began = time.thread_time()
        method = replace(method, threads=1) if hasattr(method, "threads") else method
        run = learn(arm.problem, method, seed=seed, track=True, **arm.options)
        result = run.summary() | {"seconds": time.thread_time() - began, "curve": run.curve}
    except Exception as error:  # one run's failure, whatever it is, must not lose the others
        return Outcome(arm.key, seed, None, _described(error))
    return Outcome(arm.key, seed, result, None)


def on_local_cores(runs: Iterable[tuple[Arm, int]], jobs: int | None) -> Iterator[Outcome]:
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    parallel = Parallel(jobs or -1, return_as="generator_unordered", batch_size=1)
    try:
        yield from parallel(delayed(perform)(*run) for run in runs)
    except TerminatedWorkerError:
        raise PomdpError("a worker process was killed; run the study again to resume it") from None


def connect(address: str) -> Any:
    distributed = optional_module("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise PomdpError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def on_cluster(runs: Iterable[tuple[Arm, int]], client: Any) -> Iterator[Outcome]:
    """Only a few runs a worker are out at once. Dask itself redoes those of a lost worker."""
    distributed = optional_module("distributed", "dask")
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise PomdpError(
            f"the Dask scheduler has had no workers for {_WORKER_SECONDS} seconds"
        ) from None
    waiting, finished = iter(runs), distributed.as_completed(loop=client.loop)
    out: dict[str, tuple[str, int]] = {}

    def top_up() -> None:
        for arm, seed in islice(waiting, max(3 * sum(client.nthreads().values()) - len(out), 1)):
            future = client.submit(perform, arm, seed, pure=False)
            out[future.key] = arm.key, seed
            finished.add(future)

    top_up()
    for future in finished:
        run = out.pop(future.key)
        if future.cancelled():
            raise PomdpError("the Dask scheduler was lost; run the study again to resume it")
        try:
            yield future.result()
        except Exception as error:
            yield Outcome(*run, None, _described(error))
        top_up()


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, PomdpError) else f"{type(error).__name__}: {error}"
