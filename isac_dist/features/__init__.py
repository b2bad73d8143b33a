"""Basis functions for critics, of the observation and of the time."""

from isac_dist.features.base import Context, Features, Matrix, rows_of
from isac_dist.features.catalogue import make_features
from isac_dist.features.defaults import default_features

__all__ = ["Context", "Features", "Matrix", "default_features", "make_features", "rows_of"]
