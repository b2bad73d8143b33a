"""A policy with its parameters, as users apply it."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from isac_dist.core import destinations
from isac_dist.core.arrays import Array
from isac_dist.core.description import ProblemFacts
from isac_dist.core.errors import InputError, named_values
from isac_dist.core.references import is_object_label, is_reference
from isac_dist.core.variables import Ranges
from isac_dist.policies.catalogue import is_built_in, make_policy

_FORMAT = "isac-dist policy 1"
_SAVED_POLICY = destinations.Kind("a saved policy", rb'\s*\{\s*"format":\s*"isac-dist policy ')
_SHIPPED = ("isac_dist.problems.inventory:smooth_reorder",)


class TrainedPolicy:
    """Takes observations, and gives actions, in the simulator's own form. It needs no Ray and no store."""

    def __init__(
        self,
        spec: str,
        description: ProblemFacts,
        parameters: Any,
        policy: Any = None,
        ranges: Ranges | None = None,
    ) -> None:
        if policy is None and is_object_label(spec):
            raise InputError(f"the policy was the object {spec}; pass it again as policy=")
        kept = ("observation_space", "action_space", "model")
        self._saved = {"format": _FORMAT, "policy": spec} | {
            k: v for k, v in description.items() if k in kept
        }
        self._saved |= {"vary": ranges} if ranges else {}
        # Whoever applies the policy chooses every action with it, the first too.
        facts: ProblemFacts = {**description, "first_action": None}
        self.family = make_policy(spec if policy is None else policy, facts, ranges)
        self.parameters = self.family.checked(parameters, "the stored policy")
        self._rule = self.family.rule(self.parameters)
        self._is_for_model = "model" in description

    def __repr__(self) -> str:
        name = re.split(r"[:/\\]", spec)[-1] if is_reference(spec := str(self._saved["policy"])) else spec
        settings = named_values(self.family.variables.named(self.parameters))
        if self._rule:
            return f"<rule {name.strip('<>')}({settings})>"
        seen, done = (space.width for space in (self.family.observation_space, self.family.action_space))
        learned = (
            f"{len(self.parameters) - self.family.variables.size:,} parameters, {seen:,} in, {done:,} out"
        )
        return f"<policy {name.strip('<>')}: {'; '.join(filter(None, [settings, learned]))}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a JSON file, for `load_policy`."""
        text = json.dumps(self._saved | {"parameters": self.parameters.tolist()}) + "\n"
        destinations.write_text(Path(path).expanduser(), text, _SAVED_POLICY)

    def probabilities(self, observations: Any, action_masks: Any = None) -> Array:
        """Of each discrete action, for several observations: [observations, actions]."""
        rows = self._rows(observations)
        return self.family.probabilities(self.parameters, rows, self._masks(observations, action_masks))

    def act(
        self,
        observation: Any,
        greedy: bool = False,
        *,
        action_mask: Any = None,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """The likeliest action if `greedy`, otherwise one drawn with `rng`.

        It obeys `action_mask`, and a mask that is in the observation under that name. A rule is just called.
        """
        if self._rule:
            return self._rule(observation)
        rows = self._rows([observation])
        space = self.family.action_space
        restore = space.plain if self._is_for_model else space.restore
        masks = self._masks([observation], None if action_mask is None else [action_mask])
        if greedy:
            return restore(self.family.greedy(self.parameters, rows, masks)[0])
        sampler = self.family.direct_sampler(self.parameters)
        actions = np.zeros((1, space.width), space.dtype)
        stream = np.random.default_rng(rng).integers(2**64, size=1, dtype=np.uint64)
        sampler.callable()(sampler.arguments, rows, actions, 0, masks[0], stream)
        return restore(actions[0])

    def _rows(self, observations: Any) -> Array:
        space = self.family.observation_space
        try:
            flat = [space.flatten(value) for value in observations] if space.nested else observations
            rows = np.array(flat, float).reshape(len(observations), space.width)
        except InputError:
            raise
        except TypeError, ValueError, LookupError:
            raise InputError(f"expected a list of observations, each of {space.width} numbers") from None
        bad = space.outside(rows) | (space.whole & (rows != np.round(rows))).any(axis=1)
        if bad.any():
            raise InputError(f"the observation {rows[bad.argmax()]} is outside the policy's space")
        return rows.astype(space.dtype)

    def _masks(self, observations: Any, given: Any) -> Array:
        others = [[]] * len(observations) if given is None else [[mask] for mask in given]
        if len(others) != len(observations):
            raise InputError(f"there are {len(others)} action masks for {len(observations)} observations")
        masks = list(map(self.family.action_space.joint_mask, observations, others, strict=True))
        if all(mask is None for mask in masks):
            return np.empty((len(masks), 0), bool)
        everything = np.ones(self.family.action_space.levels.sum(), bool)
        return np.array([everything if mask is None else mask for mask in masks])


def load_policy(path: str | os.PathLike[str], policy: Any = None) -> TrainedPolicy:
    """Read a saved policy. The file runs no code, so a policy of your own is passed again as `policy`."""
    try:
        saved = json.loads(Path(path).read_bytes())
        if saved["format"] != _FORMAT:
            raise ValueError
        if policy is None and not (is_built_in(saved["policy"]) or saved["policy"] in _SHIPPED):
            raise InputError(f"{path} holds the parameters of {saved['policy']}; pass that as policy=")
        return TrainedPolicy(saved["policy"], saved, saved["parameters"], policy, saved.get("vary"))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise InputError(f"{path} is not a policy saved by this version of isac-dist") from None
