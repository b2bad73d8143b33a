"""Families of policies: how each samples, and the log-probability it gives to any decision."""
