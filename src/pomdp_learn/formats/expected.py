"""What a policy or a task already says about a table that is read for it."""

from dataclasses import dataclass, field, replace
from typing import Any

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import Alphabet, unused_name
from pomdp_learn.data.columns import Column, ObservationTable
from pomdp_learn.data.experience import Log
from pomdp_learn.formats.roles import Wanted, header_key
from pomdp_learn.policies.policy import Policy
from pomdp_learn.policies.task import Task


@dataclass(frozen=True)
class Expected:
    """`single_labels` says that each observation is one label. Otherwise `columns`, if known, are
    those of a row, of which the `needed` must be there. `reading` is as in `Log`.
    """

    actions: Alphabet | None = None
    single_labels: bool = False
    columns: tuple[Column, ...] | None = None
    needed: tuple[str, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, like: Policy | Task | None) -> "Expected":
        if like is None:
            return cls()
        if not isinstance(like, Policy | Task):
            raise PomdpError(f"a log can be read like a policy, not like {like!r}")
        origin = like.provenance if isinstance(like, Policy) else None
        reading = origin.reading if origin else {}
        if like.encoder is not None:
            return cls(like.actions, False, like.encoder.columns, like.encoder.used, reading)
        if isinstance(like, Task) and like.columns:
            return cls(like.actions, False, like.columns, tuple(c.name for c in like.columns))
        return cls(like.actions, True, reading=reading)

    @property
    def label_names(self) -> frozenset[str]:
        return frozenset(column.name for column in self.columns or () if column.labels)

    def wanted(self, given: dict[str, list[str]], only_needed: bool = False) -> Wanted:
        """What to ask of a table, for a user who has `given` some of its columns."""
        usual = {role: [names] for role, names in self.reading.get("columns", {}).items()}
        if given.keys() & {"reward", "cost"}:
            usual = {role: names for role, names in usual.items() if role not in ("reward", "cost")}
        if self.columns:
            names, (headers,) = [c.name for c in self.columns], usual.get("observation", [[]])
            ignored = set(names) - set(self.needed)
            fewest = [[name for name in headers if name not in ignored], list(self.needed)]
            places = [column.place or column.name for column in self.columns]
            lists = [*fewest * only_needed, names, places, headers, *fewest]
            lists += [] if self.needed else [[name] for name in names[::-1]]
            usual["observation"] = [each for each in lists if each]
        return Wanted(given, usual, None if self.single_labels else self.label_names)

    def names_for(self, found: list[str], in_order: bool, notes: list[str]) -> list[str]:
        """The names of the `found` columns, as the expected ones spell them.

        If none has such a name, as many columns as are expected stand for them `in_order`. They
        always do for columns that nobody named, such as a Tuple's.
        """
        columns = self.columns or ()
        known = {header_key(name): c.name for c in columns for name in (c.place or c.name, c.name)}
        known |= {column.name: column.name for column in columns}
        names = [known.get(name, known.get(header_key(name))) for name in found]
        unnamed = all(c.name == c.place and c.name.startswith("obs_") for c in columns)
        if len(found) == len(columns) and not any(names) and (in_order or unnamed):
            names = [column.name for column in columns]
            if len(found) > 1 and not unnamed:
                pairs = (f"{own} as {name}" for own, name in zip(found[:5], names, strict=False))
                notes.append(f"the columns were taken in order: {', '.join(pairs)}")
        unique: dict[str, None] = {}
        for own, name in zip(found, names, strict=True):
            name = name or own
            unique[unused_name(name, unique) if name in unique else name] = None
        return list(unique)

    def met_by(self, log: Log) -> Log:
        """The log, with labels or with rows as expected. Raises if it lacks a needed column."""
        if self.single_labels:
            return log.as_labels()
        if not self.columns:
            return log
        table, expected = log.table, [column.name for column in self.columns]
        names = self.names_for(list(table.names), log.columns is None, [])
        if len(names) == 1 and names[0] not in expected and table.columns[0].labels:
            joint = log.as_labels()  # such as 12|3|0
            if len(expected) > 1 and "|" not in joint.observations.names[0]:
                for name in self.needed:
                    table.position(name)
            return joint.with_table(ObservationTable.of_tuples(joint.observations, expected))
        if tuple(names) != table.names:
            renamed = zip(table.columns, names, strict=True)
            table = replace(table, columns=tuple(replace(c, name=name) for c, name in renamed))
        for name in self.needed:
            table.position(name)
        return log.with_table(table)
