"""Ray's private names that we rely on. If one is gone, so is a protection, and no run may start."""

import contextlib
import importlib
import importlib.metadata
from typing import Any

from isac_dist.core.errors import IsacError
from isac_dist.core.scratch import changed


def private(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"ray._private.{module}"), name)
    except (ImportError, AttributeError):
        raise unsupported(f"it has no ray._private.{module}.{name}") from None


def replaced(module: str, name: str, value: Any) -> contextlib.AbstractContextManager[None]:
    private(module, name)
    return changed(vars(importlib.import_module(f"ray._private.{module}")), {name: value})


def unsupported(because: str) -> IsacError:
    return IsacError(
        f"Ray {importlib.metadata.version('ray')} cannot be kept private: {because}. Install the version "
        "of Ray that isac-dist requires, or use --workers 0."
    )
