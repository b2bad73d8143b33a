"""Families of problems in their natural units, each with a judge that no learner sees."""
