"""Doing a study's runs in this process, or in workers on the local cores."""

import os
import signal
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from pomdp_learn.core.errors import explained
from pomdp_learn.studies.design import Arm
from pomdp_learn.studies.traces import Tracer
from pomdp_learn.workflows.learning import learn

KILLED = "the process that ran it died, each time that it was tried"
_TRIES = 2
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Result = dict[str, Any] | str
"""A finished run's figures, or else why it failed."""


class Finished(NamedTuple):
    arm: Arm
    seed: int
    result: Result


def perform(arm: Arm, seed: int) -> Result:
    """One run, on one core."""
    method: Any = arm.method
    try:
        began = time.thread_time()
        method = replace(method, threads=1) if hasattr(method, "threads") else method
        with arm.environment() as env:
            tracer = Tracer(env) if arm.traced else None
            options = {key: value for key, value in arm.options.items() if key != "max_steps"}
            run = learn(tracer or env, method, seed=seed, track=True, **options)
        result = run.summary() | {"seconds": time.thread_time() - began, "curve": run.curve}
    except (Exception, SystemExit) as error:  # one run's failure must not lose the others
        return explained(error)
    return result | ({"trace": tracer.trace()} if tracer else {})


def in_this_process(runs: Iterable[tuple[Arm, int]]) -> Iterator[Finished]:
    return (Finished(arm, seed, perform(arm, seed)) for arm, seed in runs)


def on_local_cores(
    runs: Iterable[tuple[Arm, int]], jobs: int | None
) -> Generator[Finished, None, None]:
    """Each worker is a pool of its own, so that one's death is laid on its run and no other."""
    from joblib import cpu_count
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    waiting = iter(runs)
    busy: dict[Any, tuple[Any, Arm, int, int]] = {}
    pools = []

    def start(arm: Arm, seed: int, pool: Any = None, tries: int = 1) -> None:
        if pool is not None:
            with suppress(BrokenExecutor):  # it died while idle
                busy[pool.submit(perform, arm, seed)] = pool, arm, seed, tries
                return
        pools.append(pool := _new_worker())
        busy[pool.submit(perform, arm, seed)] = pool, arm, seed, tries

    try:
        for run in islice(waiting, jobs or cpu_count()):
            start(*run)
        while busy:
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                pool, arm, seed, tries = busy.pop(future)
                error = future.exception()
                if died := isinstance(error, TerminatedWorkerError):
                    pools.remove(pool)
                    pool.shutdown()
                    pool = None
                if died and tries < _TRIES:  # something else may have killed it
                    start(arm, seed, tries=tries + 1)
                    continue
                for run in islice(waiting, 1):
                    start(*run, pool)
                result = KILLED if died else explained(error) if error else future.result()
                yield Finished(arm, seed, result)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _new_worker() -> Any:
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
