"""The symbols that the default learner sees in rows of columns, as its experience grows."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from pomdp_learn.core.archive import storable
from pomdp_learn.core.arrays import Array, grouped
from pomdp_learn.core.validation import check_array, require
from pomdp_learn.data.alphabet import UNKNOWN
from pomdp_learn.data.experience import renumbered
from pomdp_learn.data.seen import Seen
from pomdp_learn.inference.encoding.learning import learn_encoder
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.task import Task

_STALE = 1.5


@storable("symbols")
@dataclass(frozen=True, eq=False)
class Symbols:
    """An `encoder` that was learned from so many `steps`, and its symbol `of_row` [row].

    There is none where observations are single labels, which are their own symbols.
    """

    encoder: Encoder | None = None
    of_row: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    steps: int = 0

    def check(self, seen: Seen) -> None:
        """Refuse stored symbols that are not for the rows `seen`."""
        last = len(self.encoder.combinations) - 1 if self.encoder else UNKNOWN
        check_array("the rows' symbols", self.of_row, np.int32, (None,), UNKNOWN, last)
        rows = UNKNOWN if seen.table is None else len(seen.table)
        require(not self.encoder or len(self.of_row) <= rows, "its symbols are for other rows")

    def are_stale(self, steps: int) -> bool:
        return steps > _STALE * self.steps

    def extended(self, seen: Seen) -> "Symbols":
        """With a symbol for each row that has been met since, a new one if need be."""
        if not (self.encoder and seen.table and len(seen.table) > len(self.of_row)):
            return self
        new = seen.table.take(slice(len(self.of_row), None))
        encoder = self.encoder.extended(new)
        return replace(self, encoder=encoder, of_row=np.r_[self.of_row, encoder.encode(new)])

    def relearned(self, steps: Array, seen: Seen, task: Task, logged: int) -> "Symbols":
        """From all the `steps`, the first `logged` of which were another policy's. The encoder
        stays if the new one sorts the rows just as it does."""
        if seen.table is None:
            return self
        encoder = learn_encoder(steps, seen.table, task, logged, self.encoder)
        of_row = encoder.encode(seen.table)
        # It may have been learned from a sample. Rows that a log holds back must not shape it.
        rows = np.unique(steps["observation"]) if task.offline else np.arange(len(of_row))
        if len(unmet := rows[of_row[rows] == UNKNOWN]):
            encoder = encoder.extended(seen.table.take(unmet))
            of_row = encoder.encode(seen.table)
        if self.encoder and self.encoder.used == encoder.used:
            sizes = len(self.encoder.combinations), len(encoder.combinations)
            if len(grouped(self.of_row, of_row)[1]) == min(sizes) == max(sizes):
                return replace(self, steps=len(steps))
        return Symbols(encoder, of_row, len(steps))

    def overlap(self, other: "Symbols", steps: Array) -> sparse.csr_array | None:
        """[symbol, the other's]: the steps that show both, or None if there is no difference."""
        if not (self.encoder and other.encoder) or self.encoder is other.encoder:
            return None
        cells = np.stack([self.of_row, other.of_row])[:, steps["observation"]]
        cells = cells[:, (cells != UNKNOWN).all(axis=0)]
        shape = len(self.encoder.combinations), len(other.encoder.combinations)
        return sparse.csr_array((np.ones(cells.shape[1]), tuple(cells)), shape)

    def coded(self, steps: Array, seen: Seen, task: Task) -> tuple[Array, Task]:
        """The steps and the task, as a model meets them."""
        task = replace(task, masks=seen.masks if len(seen.masks) > 1 else None)
        if not self.encoder:
            return steps, task
        encoder, steps = self.encoder, renumbered(steps, np.maximum(self.of_row, 0))
        return steps, replace(task, observations=encoder.symbols, encoder=encoder)
