"""A run's name and store, with what only its user can give: objects, passwords and consent."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from isac_dist.core.errors import InputError
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location, StoreName
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import RunRecord

if TYPE_CHECKING:
    from isac_dist.api.trust.consent import Permitted


@dataclass(eq=False)
class StoredRun:
    location: Location
    name: str
    objects: Mapping[str, Any] = field(default_factory=dict)
    trust: bool = False

    def __repr__(self) -> str:
        return f"<Run {self.name!r} in {self.location}>"

    def record(self) -> RunRecord:
        with self.reader() as reader:
            return reader.record()

    @contextlib.contextmanager
    def reader(self) -> Iterator[RunReader]:
        with Database(self.location) as database:
            yield RunReader(database, self.name)

    @contextlib.contextmanager
    def code(self, option: str, **given: Any) -> Iterator[Permitted]:
        """Load what an option names inside this. `given` replaces what the store or this Run holds."""
        from isac_dist.api.trust.consent import permitted

        known = {**self.objects, **{key: value for key, value in given.items() if value is not None}}
        with self.reader() as reader, permitted(reader, [option], known, self.trust) as code:
            yield code


def as_runs(given: Any, store: StoreName, trust: bool = False) -> list[StoredRun]:
    """From a name, a Run, or a list of either. A run that is given twice counts once."""
    items = given if isinstance(given, list | tuple) else [given]
    if not items or not all(isinstance(item, str | StoredRun) for item in items):
        raise InputError("name a run, or give a list of runs")
    runs = [StoredRun(Location.of(store), item) if isinstance(item, str) else item for item in items]
    return list({(run.location, run.name): replace(run, trust=run.trust or trust) for run in runs}.values())
