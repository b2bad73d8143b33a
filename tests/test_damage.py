"""A damaged byte in a chunk or in a learner's arrays is an error that says where it is."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

import isac_dist as isac
from isac_dist.storage.store import codec, schema

RELEASED = Path(__file__).with_name("stores") / "0001.db"
ISAC = {"algorithm": "isac", "workers": 0, "batch": 10, "fresh": 0}


def damaged(data, place, bits=1):
    return data[:place] + bytes([data[place] ^ bits]) + data[place + 1 :]


def change(run, table, key, edit):
    """Edit the data in the run's row with this second key."""
    row = (table.c.run == run.name) & (table.primary_key.columns[1] == key)
    with run.reader() as reader:
        [(data,)] = reader.database.rows(sa.select(table.c.data).where(row))
        reader.database.write(lambda c: c.execute(table.update().where(row).values(data=edit(data))))


def released(table, run):
    with isac.open_run(run, store=shutil.copy(RELEASED, "old.db")).reader() as reader:
        return reader.database.rows(sa.select(table.c.data).where(table.c.run == run))[0].data


def test_any_damaged_byte_is_found():
    chunk = codec.encode_episodes(codec.decode_episodes(released(schema.chunks, "log")))
    arrays = codec.encode_arrays({"a": np.arange(3.0), "b": np.array(True)})
    for data, decode in ((chunk, codec.decode_episodes), (arrays, codec.decode_arrays)):
        decode(data)
        for place, byte in enumerate(data):
            for bits in {1, 0x80, 0xFF, byte} - {0}:
                with pytest.raises(codec.DamageError):
                    decode(damaged(data, place, bits))


def test_every_reader_names_the_chunk(store):
    run = isac.optimize("queue", name="a", store=store, episodes=30, **ISAC)
    change(run, schema.chunks, 10, lambda data: damaged(data, len(data) - 40))
    for read in (
        lambda: isac.sql("select sum(reward) from steps", store=store),
        lambda: isac.evaluate("a", [30.0], store=store),
        lambda: isac.resume("a", store=store, episodes=40, workers=0),
        *(lambda to=to: isac.export_run("a", to, store=store) for to in ("a.csv", "a.parquet", "a", "a.db")),
    ):
        with pytest.raises(isac.IsacError, match="chunk with episodes 10 to 19 of the run 'a' is damaged"):
            read()
    assert not list(Path().glob("a*"))
    assert len(isac.sql("from steps where t = 0 and episode < 10", store=store)) == 10


def test_a_damaged_state_is_named():
    run = isac.optimize("queue", name="a", episodes=10, **ISAC)
    change(run, schema.arrays, "state", lambda data: damaged(data, 70))
    for read in (lambda: isac.resume("a", episodes=20, workers=0), lambda: isac.export_run("a", "a.db")):
        with pytest.raises(isac.IsacError, match="stored 'state' of the run 'a' is damaged"):
            read()


def test_a_whole_chunk_in_the_wrong_row_is_found():
    run = isac.optimize("queue", name="a", episodes=20, **ISAC)
    seen = []
    change(run, schema.chunks, 0, lambda data: seen.append(data) or data)
    change(run, schema.chunks, 10, lambda _: seen[0])
    with pytest.raises(isac.IsacError, match=r"episodes 10 to 19 .* that its row says"):
        isac.sql("from steps")


@pytest.mark.parametrize("field", ["rewards", "policies", "truncated", "observations", "actions"])
def test_a_chunk_without_a_checksum_is_checked_against_the_tables(store, field):
    def unsealed(data):
        episodes = codec.decode_episodes(data)
        values = getattr(episodes, field).copy()
        values[-1] = ~values[-1] if values.dtype == bool else values[-1] + 1000
        return codec.encode_episodes(replace(episodes, **{field: values}))[:-8]

    run = isac.import_run(shutil.copy(RELEASED, "old.db"), run="isac", store=store)
    assert len(isac.sql("from steps", store=store))
    change(run, schema.chunks, 0, unsealed)
    with pytest.raises(isac.IsacError, match=r"chunk with episodes 0 to \d+ of the run 'isac' is damaged"):
        isac.sql("from steps", store=store)


def test_damage_to_arrays_without_a_seal_is_found_or_harmless():
    data = released(schema.arrays, "isac")
    whole = codec.decode_arrays(data)
    for place in range(len(data)):
        for bits in (1, 0xFF):
            try:
                found = codec.decode_arrays(damaged(data, place, bits))
            except codec.DamageError:
                continue
            np.testing.assert_equal(found, whole)
