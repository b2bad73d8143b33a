"""Tuning the keywords of a rule or a simulator: Bayesian optimisation, helped by the critic."""
