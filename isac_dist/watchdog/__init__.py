"""Timing a simulator's steps, and ending one that is overdue or that the user interrupts."""
