"""The built-in problem whose observations are rows of sensor readings."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pomdp_learn.core.errors import PomdpError
from pomdp_learn.data.alphabet import Alphabet

SHIFTS = ("day", "evening", "night")
_WEAR = (0.04, 0.15, 0.3)  # the chance of getting worse: when sound, worn, and about to fail
_VIBRATION = (2.0, 3.0, 3.8)
_NOISE, _GAPS = 0.5, 0.04
_OUTPUT, _SERVICE, _FAILURE = 1.0, -5.0, -30.0


class Pump(gymnasium.Env[Any, Any]):
    """Service a pump before it fails, by five sensors of which only one shows its wear.

    Running pays 1 and wears the pump, unseen. A failure costs 30 and a service 5, and after either
    it is sound. `vibration` rises with wear, but is noisy and sometimes missing. `temperature`
    drifts with the weather, `pressure` switches between two duties, `current` is noise, and `shift`
    goes round the clock.
    """

    metadata = {"render_modes": []}
    actions = Alphabet.numbered(["run", "service"])

    def __init__(self, continuing: bool = False) -> None:
        self.continuing, self._running = continuing, False
        self.action_space = spaces.Discrete(len(self.actions))
        names = "vibration", "temperature", "pressure", "current"
        readings: list[Any] = [(name, spaces.Box(-100, 100, (), np.float64)) for name in names]
        self.observation_space = spaces.Dict([*readings, ("shift", spaces.Text(7))])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        rng, self._running = self.np_random, True
        self._wear, self._weather = 0, rng.normal()
        self._duty, self._shift = rng.integers(2), rng.integers(len(SHIFTS))
        return self._readings(), {}

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """`action` is a number or, as a policy from a log gives it, a name."""
        if not self._running:
            raise PomdpError("call reset before step")
        serviced = bool(self.actions.index(action, "action"))
        rng, reward = self.np_random, _SERVICE if serviced else _OUTPUT
        self._wear = 0 if serviced else self._wear + (rng.random() < _WEAR[self._wear])
        if self._wear == len(_WEAR):
            self._wear, reward = 0, _FAILURE
        self._weather = 0.96 * self._weather + 0.28 * rng.normal()
        self._duty ^= rng.random() < 0.05
        self._shift = (self._shift + 1) % len(SHIFTS)
        return self._readings(), reward, False, False, {}

    def render(self) -> None:
        """There is nothing to draw."""

    def _readings(self) -> dict[str, Any]:
        noise, gap = self.np_random.normal(size=3), self.np_random.random() < _GAPS
        numbers = {
            "vibration": np.nan if gap else abs(_VIBRATION[self._wear] + _NOISE * noise[0]),
            "temperature": 45 + 6 * self._weather,
            "pressure": 4 + 2.5 * self._duty + 0.2 * noise[1],
            "current": 12 + noise[2],
        }
        rounded = {name: np.array(round(float(number), 2)) for name, number in numbers.items()}
        return rounded | {"shift": SHIFTS[self._shift]}
