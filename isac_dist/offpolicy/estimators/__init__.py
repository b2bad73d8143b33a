"""Estimators of a policy's value and its gradient, as pure functions of arrays.

Equations are those of Williams, Fisher and Willsky, "Importance Sampling Actor-Critic Algorithms".
"""
