"""Policy optimisation for expensive simulators: Ray actors, a SQL store and importance sampling.

The public names are in __init__.pyi. Each is imported on first use, so that `isac --help` is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
