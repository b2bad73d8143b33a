"""Simulators: how users describe or name one, and the built-in ones with their exact solvers."""
