"""Policy optimisation for expensive simulators: Ray actors, a SQL store and importance sampling.

Each name is imported on first use, so that importing the package, or asking for --help, is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from isac_dist.api.check import check as check
    from isac_dist.api.control import stop as stop
    from isac_dist.api.evaluate import evaluate as evaluate
    from isac_dist.api.exchange import export_run as export_run
    from isac_dist.api.exchange import import_run as import_run
    from isac_dist.api.optimize import collect as collect
    from isac_dist.api.optimize import optimize as optimize
    from isac_dist.api.optimize import resume as resume
    from isac_dist.api.queries import runs as runs
    from isac_dist.api.queries import sql as sql
    from isac_dist.api.report import report as report
    from isac_dist.api.reproduce import reproduce as reproduce
    from isac_dist.api.run import Run as Run
    from isac_dist.api.run import open_run as open_run
    from isac_dist.api.upkeep import delete as delete
    from isac_dist.api.upkeep import prune as prune
    from isac_dist.core.errors import InputError as InputError
    from isac_dist.core.errors import IsacError as IsacError
    from isac_dist.policies.custom import CustomPolicy as CustomPolicy
    from isac_dist.policies.trained import load_policy as load_policy
    from isac_dist.problems.simulator import Simulator as Simulator

_HOMES = {
    "check": "api.check",
    "collect": "api.optimize",
    "optimize": "api.optimize",
    "resume": "api.optimize",
    "runs": "api.queries",
    "sql": "api.queries",
    "evaluate": "api.evaluate",
    "report": "api.report",
    "reproduce": "api.reproduce",
    "export_run": "api.exchange",
    "import_run": "api.exchange",
    "delete": "api.upkeep",
    "prune": "api.upkeep",
    "stop": "api.control",
    "Run": "api.run",
    "open_run": "api.run",
    "InputError": "errors",
    "IsacError": "errors",
    "CustomPolicy": "policies.custom",
    "load_policy": "policies.trained",
    "Simulator": "problems.simulator",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
