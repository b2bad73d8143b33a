"""`isac.sql`."""

from pathlib import Path

import pytest

import isac_dist as isac


def test_steps_agree_with_episodes_and_with_themselves(store):
    isac.optimize("queue", name="q", algorithm="isac", store=store, iterations=2, workers=0)
    mismatches = """
        select count(*) n from episodes full join
            (select episode, count(*) steps, sum(reward) total from steps group by all) using (episode)
        where (length, total_reward) is distinct from (steps, total)
        union all
        select count(*) from steps a join steps b on a.episode = b.episode and a.t + 1 = b.t
        where a.next_observation != b.observation or a.reward != -a.observation - 35 * a.action
    """
    assert isac.sql(mismatches, store=store)["n"].to_pylist() == [0, 0]
    assert len(isac.sql("from steps where next_observation = 0", store=store)) == 200
    assert isac.sql("select parameters from policies where policy = 0", store=store)[0].to_pylist() == [[0.0]]


def test_vectors_are_lists():
    isac.optimize("CartPole-v1", algorithm="is", iterations=1, workers=0)
    row = isac.sql("from steps limit 1").to_pylist()[0]
    assert len(row["observation"]) == len(row["next_observation"]) == 4 and row["action"] in (0, 1)


@pytest.mark.parametrize(
    "query",
    [
        "delete from runs",
        "select 1; select 2",
        "copy runs to 'out.csv'",
        "from read_csv('own.csv')",
        "selec",
        "",
    ],
)
def test_a_query_can_only_read_the_tables(query):
    Path("own.csv").write_text("a\n1\n")
    isac.optimize("queue", algorithm="is", iterations=1, workers=0)
    with pytest.raises(isac.InputError):
        isac.sql(query)
    assert len(isac.runs()) == 1 and not Path("out.csv").exists()
