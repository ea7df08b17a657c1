"""Checks on a checkpoint's record of its environment and oracle, made once both are at hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pomdp_learn.core.errors import PomdpError, check_count
from pomdp_learn.core.limits import UNLIMITED
from pomdp_learn.core.validation import check_array, check_range
from pomdp_learn.policies.memory import Memory
from pomdp_learn.running.stepping import STATE, Adviser, World


def check_snapshot(state: dict[str, Any], adviser: Adviser | None, world: World | None) -> None:
    """Refuse what `Connection.snapshot` could not have given for this oracle and simulator."""
    with _naming_the_checkpoint():
        if adviser and "adviser" in state:
            *memory, rng = state["adviser"]
            Memory(*memory).check(adviser.machine)
            check_array("the oracle's rng", rng, np.uint64, (1,))
        if world and "world" in state:
            position, rng = state["world"]
            states = (len(world.outcomes.offsets) - 2) // world.actions
            check_array("the simulator's position", position, np.int64, (2,), 0, UNLIMITED)
            check_range("the simulator's state", position[STATE], 0, states - 1)
            check_array("the simulator's rng", rng, np.uint64, (1,))


def restore_generator(generator: np.random.Generator, state: Any) -> None:
    """Put an environment's generator in a stored state."""
    with _naming_the_checkpoint():
        # NumPy takes on trust where MT19937 and Philox stand in their buffers.
        check_count("the generator's position", state["state"].get("pos", 0), 0, 624)
        check_count("the generator's position", state.get("buffer_pos", 0), 0, 4)
        generator.bit_generator.state = state


@contextmanager
def _naming_the_checkpoint() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise PomdpError(f"the checkpoint is damaged, or is another problem's: {error}") from None
