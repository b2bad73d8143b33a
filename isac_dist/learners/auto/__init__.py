"""`--algorithm auto`: a natural actor-critic on the stored window that tunes itself. See docs/method.md."""

from isac_dist.learners.auto.learner import AutoLearner

__all__ = ["AutoLearner"]
