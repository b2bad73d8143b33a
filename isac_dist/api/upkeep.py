"""Making room in a store."""

from isac_dist.api.queries import count_of
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location, StoreName
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.upkeep import delete_run, prune_run


def delete(name: str, *, store: StoreName = None) -> None:
    """Remove a run and all that it stored. One that is live is refused."""
    with Database(Location.of(store)) as database:
        delete_run(database, RunReader(database, name).record())


def prune(name: str, *, store: StoreName = None, keep: int | None = None) -> dict[str, int]:
    """Drop a run's old steps, and return how many `episodes`, `steps` and `bytes` of them went.

    What a resume needs always stays, as do the last `keep` episodes and every row of the other tables.
    """
    keep = count_of("keep", keep)
    with Database(Location.of(store)) as database:
        return prune_run(database, RunReader(database, name).record(), keep)
