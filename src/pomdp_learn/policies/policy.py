"""Policies: immutable arrays that map history to actions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from pomdp_learn.core import archive, limits
from pomdp_learn.core.archive import PathLike, storable
from pomdp_learn.core.arrays import Array, run_starts
from pomdp_learn.core.discounts import planning_discount
from pomdp_learn.core.display import Displayed
from pomdp_learn.core.errors import PomdpError, check_number
from pomdp_learn.core.validation import check_array
from pomdp_learn.data.alphabet import UNKNOWN, Alphabet
from pomdp_learn.data.columns import ObservationTable, Observed
from pomdp_learn.data.experience import joined
from pomdp_learn.data.provenance import Provenance
from pomdp_learn.data.rows import as_columns
from pomdp_learn.data.seen import Seen
from pomdp_learn.data.symbols import NO_EDGES, pack, unpack
from pomdp_learn.models.dynamics import Dynamics
from pomdp_learn.models.moves import OTHER, Moves, build_moves
from pomdp_learn.models.relabelling import observing
from pomdp_learn.policies.actor import Actor
from pomdp_learn.policies.encoder import Encoder
from pomdp_learn.policies.memory import BELIEF, FILTERED, SAMPLED, Machine
from pomdp_learn.policies.playing import MachinePlayer, Player, allowed_at
from pomdp_learn.policies.predicting import Predictor, State
from pomdp_learn.policies.recognising import LabelRecogniser, Recogniser, RowRecogniser
from pomdp_learn.policies.recovery import no_recovery, recovery_moves

TEXT_WRITERS: dict[str, Callable[["Policy", PathLike], None]] = {}
"""By suffix. Those formats lie in a layer above, so workflows/files.py enters them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Policy(Displayed, ABC):
    """What controllers and belief policies share.

    A policy sees rewards only as classes, cut at `reward_edges`. `discount` and `continuing`
    record what it was made for, and are the defaults when it is evaluated. `provenance` says
    which log it was fitted to, if any. With an `encoder`, the policy is shown rows of columns, and
    its `observations` are the encoder's symbols.
    """

    actions: Alphabet
    observations: Alphabet
    moves: Moves
    reward_edges: Array
    discount: float | None = None
    continuing: bool = False
    provenance: Provenance | None = None
    encoder: Encoder | None = None

    @abstractmethod
    def machine(self, filtered: bool = False, recovers: bool = True) -> Machine:
        """The arrays for kernels. `filtered` is for following actions that others chose.

        Without `recovers` it is quicker to make, and is only for steps that the policy foresees.
        """

    @abstractmethod
    def _action_fields(self, positions: Array, actions: int) -> dict[str, Any]:
        """The fields that change when the actions move to `positions`."""

    @property
    def nodes(self) -> int | None:
        """The size of its memory, if that is one of a few nodes."""
        return None

    @property
    def reward_classes(self) -> int:
        return len(self.reward_edges) + 1

    @property
    def task_fields(self) -> dict[str, Any]:
        """What another policy for the same task shares with this one."""
        names = "actions", "observations", "discount", "continuing", "encoder"
        return {name: getattr(self, name) for name in names}

    @cached_property
    def recogniser(self) -> Recogniser:
        """Turns users' observations into this policy's symbols."""
        return RowRecogniser(self.encoder) if self.encoder else LabelRecogniser(self.observations)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @cached_property
    def _recovery(self) -> Moves:
        return recovery_moves(self.moves, len(self.actions), self.reward_classes)

    def save(self, path: PathLike) -> None:
        """Write the policy, for `load` or for use elsewhere.

        path: ends in .json, to edit; or .py or .c, as source. Any other name gets an .npz archive.
        """
        if write := TEXT_WRITERS.get(Path(path).suffix.lower()):
            write(self, path)
        else:
            archive.save(path, "policy", self)

    def actor(self, seed: int = 0) -> Actor:
        """The policy at work, in its environment's or its log's own values."""
        return Actor(self.machine(), self.actions, self.recogniser, seed)

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Array, State]:
        """The actions and the next `state`, as a Stable-Baselines3 model gives them.

        It is not told the rewards, so a policy that acts on them too allows for any of them.
        `actor` takes rewards, and is quicker for one environment.

        observation: one observation, or a vector environment's batch of them.
        state: what the last call returned, which is the policy's memory. With None, every
            observation is taken as the first of an episode.
        episode_start: for each observation, whether it is the first of an episode.
        deterministic: take the likeliest action, where the policy would draw one.
        action_masks: for each observation, the actions that are allowed.
        """
        return self._predictor.predict(
            observation, state, episode_start, deterministic, action_masks
        )

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.machine(filtered=True), self.actions, self.recogniser)

    def symbols_in(self, table: ObservationTable) -> Array:
        """[row]: the symbol of each row of `table`, or UNKNOWN. Columns are found by name."""
        sources = self.recogniser.sources(table.columns)
        if self.encoder is None:
            values = zip(*map(table.written, sources), strict=True)
            return np.array([self.recogniser.symbol_of(list(row)) for row in values], np.int32)
        found = [at for at in sources if at != UNKNOWN]
        if not found:
            return np.zeros(len(table), np.int32)
        own = (column for column, at in zip(self.encoder.columns, sources, strict=True) if at >= 0)
        columns = (
            replace(table.columns[at], name=c.name) for c, at in zip(own, found, strict=True)
        )
        return self.encoder.encode(ObservationTable(tuple(columns), table.cells[:, found]))

    def coded(self, steps: Array, seen: Seen) -> Array:
        """`steps` with this policy's symbols in place of the indices of the rows `seen`."""
        if seen.table is None:
            if self.encoder:
                raise PomdpError("this policy reads columns, and these steps have single labels")
            return steps
        table, rows = seen.table, np.stack([steps["observation"], steps["next_observation"]])
        if rows.size < len(table):  # a few steps must not cost as much as the whole run
            met = np.unique(rows[rows != UNKNOWN])
            table, rows = table.take(met), np.where(rows < 0, rows, np.searchsorted(met, rows))
        steps = joined(steps)
        if len(steps):
            symbols = np.r_[self.symbols_in(table), UNKNOWN]
            steps["observation"], steps["next_observation"] = symbols[rows]
        return steps

    def probabilities_along(self, steps: Array, masks: Array | None = None) -> Array:
        """[step, action]: how this policy would have acted at each of some recorded steps.

        steps: in this policy's symbols (see `coded`).
        masks: [mask, action], which the steps' `mask` indexes. By default every action is allowed.
        """
        if masks is not None:
            check_array("masks", masks, bool, (None, len(self.actions)))
        player = MachinePlayer(self.machine(filtered=True), np.arange(len(self.observations)))
        return player.along(steps, allowed_at(masks, steps["mask"]))

    def player(self, observed: Alphabet | ObservationTable) -> Player:
        """The policy at work on many episodes, whose observations index the labels or the rows."""
        if isinstance(observed, Alphabet) and not self.encoder:
            symbols = observed.positions_in(self.observations)
        elif isinstance(observed, Alphabet):
            symbols = self.symbols_in(ObservationTable.of_labels(observed))
        else:
            symbols = self.symbols_in(observed)
        return MachinePlayer(self.machine(filtered=True), symbols)

    def for_problem(self, actions: Alphabet, observed: Observed) -> Self:
        """The same policy with a problem's actions, and with its labels if both have labels."""
        if isinstance(observed, Alphabet) and self.encoder is None:
            return self.relabelled(actions, observed)
        self.recogniser.sources(as_columns(observed))
        return self.relabelled(actions, self.observations)

    def relabelled(self, actions: Alphabet, observations: Alphabet) -> Self:
        """The same policy in another problem's numbering, matched by name."""
        if (actions, observations) == (self.actions, self.observations):
            return self
        if self.observations.catch_all and observations != self.observations:
            return self._spelled_out(observations).relabelled(actions, observations)
        new_action = _positions("action", self.actions, actions)
        if self.encoder and observations != self.observations:
            raise PomdpError("this policy is for another problem: it reads columns, not labels")
        new_observation = _positions("observation", self.observations, observations)
        moves, row = self.moves, self.moves.row
        nodes = moves.start_row // len(self.actions)
        node, action = np.divmod(row, len(self.actions))
        starts = row == moves.start_row
        classes = np.where(starts, 1, self.reward_classes)
        observation, reward_class = unpack(moves.symbol, classes)
        symbol = pack(new_observation[observation], reward_class, classes)
        new_moves = (
            node * len(actions) + np.where(starts, 0, new_action[action]),
            np.where(moves.symbol == OTHER, OTHER, symbol),
            moves.target,
            moves.weight,
        )
        return replace(
            self,
            actions=actions,
            observations=observations,
            moves=build_moves(nodes * len(actions), new_moves),
            **self._action_fields(new_action, len(actions)),
        )

    def _spelled_out(self, observations: Alphabet) -> Self:
        """With the moves of its catch-all for each of `observations` that it does not name."""
        own = np.full(len(observations), self.observations.rest)
        if named := self.observations.without_catch_all():
            own[_positions("observation", named, observations)] = np.arange(len(named))
        moves = observing(self.moves, own, self.reward_classes)
        return replace(self, observations=observations, moves=moves)

    def _check(self, table: Array) -> None:
        for part in (table, self.reward_edges):
            if part.dtype != np.float64 or not part.flags.c_contiguous:
                raise PomdpError("a policy's tables must be contiguous 64-bit floats")
            if not np.isfinite(part).all():
                raise PomdpError("a policy's tables must be finite")
        if (
            table.ndim != 2
            or self.reward_edges.ndim != 1
            or (np.diff(self.reward_edges) <= 0).any()
        ):
            raise PomdpError("a policy needs a two-dimensional table and rising reward edges")
        if self.discount is not None:
            check_number("discount", self.discount, 0, 1)
        if self.encoder and len(self.encoder.combinations) != len(self.observations):
            raise PomdpError("a policy's observations must be its encoder's symbols")
        limits.check_limit("nodes", len(table), limits.NODES)
        self.moves.check(len(table), len(self.actions), len(self.observations), self.reward_classes)


@storable("controller")
@dataclass(frozen=True, eq=False, kw_only=True)
class Controller(Policy):
    """A stochastic finite-state machine. `choices[node, action]` is the chance of each action."""

    choices: Array

    def __post_init__(self) -> None:
        self._check(self.choices)
        sums = np.add.reduceat(self.moves.weight, run_starts(self.moves.row, self.moves.symbol))
        if (
            self.choices.shape[1] != len(self.actions)
            or (self.choices < 0).any()
            or not np.allclose(np.r_[self.choices.sum(axis=1), sums], 1)
        ):
            raise PomdpError("a controller's choices and moves must be probabilities summing to 1")

    @classmethod
    def uniform(cls, actions: Alphabet, observations: Alphabet, **purpose: Any) -> "Controller":
        """The policy that picks every action equally often."""
        return cls.blind(np.full(len(actions), 1 / len(actions)), actions, observations, **purpose)

    @classmethod
    def blind(
        cls, probabilities: Array, actions: Alphabet, observations: Alphabet, **purpose: Any
    ) -> "Controller":
        """The policy that picks each action by its chance [action], whatever it sees."""
        return cls(
            actions=actions,
            observations=observations,
            moves=build_moves(len(actions), (np.arange(len(actions) + 1), OTHER, 0, 1.0)),
            reward_edges=NO_EDGES,
            choices=probabilities[None].astype(float),
            **purpose,
        )

    def __repr__(self) -> str:
        return f"<Controller of {self.nodes} node{'s' * (self.nodes != 1)}>"

    @property
    def nodes(self) -> int:
        return len(self.choices)

    def machine(self, filtered: bool = False, recovers: bool = True) -> Machine:
        kind, no_vectors = FILTERED if filtered else SAMPLED, np.zeros(0, np.int32)
        actions = len(self.actions)
        needed = recovers and not np.diff(self.moves.offsets).all()
        recovery = self._recovery if needed else no_recovery(actions)
        return Machine(
            kind, actions, self.moves, self.choices, no_vectors, self.reward_edges, recovery
        )

    def _action_fields(self, positions: Array, actions: int) -> dict[str, Any]:
        choices = np.zeros((self.nodes, actions))
        choices[:, positions] = self.choices
        return {"choices": choices}


@storable("belief-policy")
@dataclass(frozen=True, eq=False, kw_only=True)
class BeliefPolicy(Policy):
    """A model with alpha vectors: it tracks a belief, and acts as the best vector there does.

    `vectors` is [state, vector], and `rewards` is the model's [state, action].
    `planned_discount` is the vectors' own, where the policy's purpose does not settle it.
    """

    vectors: Array
    vector_actions: Array
    rewards: Array
    planned_discount: float | None = None

    def __post_init__(self) -> None:
        self._check(self.vectors)
        if self.planned_discount is not None:
            check_number("planned_discount", self.planned_discount, 0, 1 - 1e-9)
        chosen = self.vector_actions
        if not (
            chosen.dtype == np.int32
            and chosen.shape == self.vectors.shape[1:]
            and len(chosen) > 0
            and 0 <= chosen.min() <= chosen.max() < len(self.actions)
            and self.rewards.shape == (len(self.vectors), len(self.actions))
            and self.rewards.dtype == np.float64
            and np.isfinite(self.rewards).all()
            and (self.moves.symbol != OTHER).all()
        ):
            raise PomdpError("the alpha vectors do not fit the model's states and actions")

    @classmethod
    def of(cls, dynamics: Dynamics, values: Array, taken: Array, **fields: Any) -> "BeliefPolicy":
        """A policy that tracks `dynamics`, where plan i takes `taken[i]` for `values[i, state]`.

        `fields` are those of `Policy`; without `reward_edges` it ignores rewards.
        """
        return cls(
            moves=dynamics.moves,
            rewards=dynamics.rewards,
            vectors=np.ascontiguousarray(values.T),
            vector_actions=taken.astype(np.int32),
            **{"reward_edges": NO_EDGES, **fields},
        )

    def __repr__(self) -> str:
        return "<BeliefPolicy of {} states and {} vectors>".format(*self.vectors.shape)

    def dynamics(self) -> Dynamics:
        discount = self.planned_discount or planning_discount(self.discount, self.continuing)
        return Dynamics(self.moves, self.rewards, discount)

    def machine(self, filtered: bool = False, recovers: bool = True) -> Machine:
        return Machine(
            BELIEF,
            len(self.actions),
            self.moves,
            self.vectors,
            self.vector_actions,
            self.reward_edges,
            self._recovery if recovers else no_recovery(len(self.actions)),
        )

    def _action_fields(self, positions: Array, actions: int) -> dict[str, Any]:
        rewards = np.full((len(self.rewards), actions), self.rewards.min())
        rewards[:, positions] = self.rewards
        return {
            "rewards": rewards,
            "vector_actions": positions[self.vector_actions].astype(np.int32),
        }


def load_policy(path: PathLike) -> Policy:
    """Read a policy that `Policy.save` wrote."""
    policy = archive.load(path, "policy")
    if not isinstance(policy, Policy):
        raise PomdpError(f"{path}: the file holds no policy")
    return policy


def _positions(kind: str, own: Alphabet, other: Alphabet) -> Array:
    positions = own.positions_in(other)
    missing = [name for name, at in zip(own.names, positions, strict=True) if at == UNKNOWN]
    if missing:
        raise PomdpError(
            f"this policy is for another problem: its {kind} {missing[0]!r} is not among "
            + ", ".join(other.names[:12])
        )
    if len(set(positions)) < len(own):
        raise PomdpError(f"two of this policy's {kind}s stand for the same one of the problem's")
    if len(own) != len(other) and not (own.open_ended or other.open_ended):
        raise PomdpError(
            f"this policy is for another problem: it has {len(own)} {kind}s, not {len(other)}"
        )
    return positions
