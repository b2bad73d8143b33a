"""All that a search learns from: any inherited episodes, and then the window's."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.core.inheritance import Inheritance
from isac_dist.core.measures import Measure, Totals
from isac_dist.offpolicy.surface.tries import Tries
from isac_dist.offpolicy.window import Window
from isac_dist.options.settings import Options


class Experience(NamedTuple):
    """All but `parts` have a row for each episode, or point into such rows."""

    parts: list[Episodes]
    settings: Array
    is_foreign: Array
    tries: Tries
    measures: list[Measure]
    """The objective, and then each constraint's slack."""

    @classmethod
    def of(cls, inheritance: Inheritance | None, window: Window | None, options: Options) -> Experience:
        sources = [(inheritance, Tries.inherited(inheritance))] if inheritance else []
        if window:
            own = _as_inherited(window)
            sources.append((own, Tries.inherited(own)))
        parts = [source.episodes for source, _ in sources]
        tries = Tries.join([tries for _, tries in sources], list(map(len, parts)))
        totals = Totals.join([Totals.of(part, options.gamma) for part in parts])
        return cls(
            parts,
            np.concatenate([source.settings for source, _ in sources]),
            np.concatenate([~source.is_same for source, _ in sources]),
            tries,
            totals.goals(options.objective, options.conditions),
        )

    def newest(self, steps: int) -> tuple[Episodes, slice]:
        """The last episodes that fit in so many steps, and their rows."""
        episodes = self.parts[-1].newest(steps)
        if len(self.parts) > 1 and len(episodes) == len(self.parts[-1]):
            episodes = Episodes.join([self.parts[0].newest(steps), episodes]).newest(steps)
        return episodes, slice(len(self.settings) - len(episodes), None)


def _as_inherited(window: Window) -> Inheritance:
    episodes = window.episodes
    size = window.policy.variables.size
    settings = np.array([window.parameters[version][:size] for version in episodes.policies.tolist()])
    every = np.ones(len(episodes), bool)
    return Inheritance(episodes, settings, every, every, ~every)
