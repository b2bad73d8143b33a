"""Learners: `init`, then `step(state, window) -> (state, diagnostics)`, with all state explicit."""
