"""Print each target beside what this machine measures.

With no names, run all but those in BY_NAME_ONLY.
"""

import importlib
import pkgutil
import sys

import benchmarks
from isac_dist.cli.output import print_table

BY_NAME_ONLY = "soak", "set_aside", "rules_aside", "service_aside", "suite_peers", "rules_peers"
NAMES = [
    module.name
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if not module.ispkg and module.name not in ("__main__", "common")
]

names = sys.argv[1:] or [name for name in NAMES if name not in BY_NAME_ONLY]
if unknown := set(names) - set(NAMES):
    sys.exit(f"unknown benchmark {min(unknown)!r}; choose from {', '.join(NAMES)}")
for name in names:
    print(f"\n{name}")
    rows = importlib.import_module(f"benchmarks.{name}").measure()
    print_table(("work", "measured", "target", "met", "from"), [row.cells() for row in rows])
    sys.stdout.flush()
