"""Programs that some tests need, and that CI installs."""

import os

import pytest


def require(found, name):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found
