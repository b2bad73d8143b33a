"""From stored runs to values: which episodes may judge a policy, and what a run's result is worth."""
