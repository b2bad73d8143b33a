"""The most recent episodes, with what the estimators need of them kept up to date."""

from isac_dist.offpolicy.window.window import Weighted, Window

__all__ = ["Weighted", "Window"]
