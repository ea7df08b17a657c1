"""Sizes beyond which input is refused, before any memory is spent on it."""

from pomdp_learn.core.errors import LimitError

UNLIMITED = 2**62
"""A count that is never reached, and still fits a kernel's integers."""

STATES = 1_000_000
ACTIONS = 10_000
OBSERVATIONS = 100_000
ROW_CELLS = 2_000  # in one observation of an environment
STATE_ACTION_PAIRS = 5_000_000
TABLE_ENTRIES = 12_000_000
BELIEF_ENTRIES = 250_000_000  # in a dense table of beliefs
NODES = 1_000_000
MODEL_FILE_BYTES = 100_000_000
POLICY_FILE_BYTES = 500_000_000  # of JSON
LOG_FILE_BYTES = 4_000_000_000
LOG_ROWS = 50_000_000
CELL_CHARACTERS = 10_000_000
EXPANSION_BYTES = 1_000_000_000  # by which a saved file may grow when unpacked
USUAL_STEP_LIMIT = 251  # of an episode, where a problem sets none
LARGEST_REWARD = 1e20  # sums of rewards must fit in single precision


def check_limit(what: str, size: float, limit: int) -> None:
    if size > limit:
        raise LimitError(f"too many {what}: {int(size):,}, and the limit is {limit:,}")
