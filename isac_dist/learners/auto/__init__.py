"""`--algorithm auto`: a natural actor-critic on the stored window that tunes itself. See docs/method.md."""
