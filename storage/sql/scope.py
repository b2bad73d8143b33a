"""Which runs and episodes a query can touch, from the conditions in DuckDB's parse tree.

Only `run` and `episode` compared with constants narrow a scope, and DuckDB still applies every condition.
So whatever is not understood here costs time, never rows.
"""

import decimal
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from isac_dist.storage.store.records import ALL_EPISODES

Node = dict[str, Any]
Column = tuple[str | None, str]
"""A table's alias, if the query gives one, and the column's name."""

_MOST_PARTS = 10_000
_MIRRORED = {"LESSTHAN": "GREATERTHAN", "GREATERTHAN": "LESSTHAN"}
_MIRRORED |= {f"{left}OREQUALTO": f"{right}OREQUALTO" for left, right in _MIRRORED.items()}


class Part(NamedTuple):
    run: str | None = None
    """None stands for every run."""
    episodes: range = ALL_EPISODES


Scope = list[Part]
EVERYTHING = [Part()]


def scope_of(tree: Node, table: str) -> Scope:
    """All that the query's uses of this table can need."""
    nodes = list(_walk(tree))
    if any(str(node.get("function_name")).lower() in ("query", "query_table") for node in nodes):
        return EVERYTHING  # These name their tables in text.
    selects = [node for node in nodes if node.get("type") == "SELECT_NODE" and not node.get("sample")]
    uses = [(s, use) for s in selects for use in _joined(s["from_table"]) if _is_table(use, table)]
    if not uses or len(uses) != sum(_is_table(node, table) for node in nodes):
        return EVERYTHING
    return [part for select, use in uses for part in _narrow(select, use, table in ("episodes", "steps"))]


def spans_of(scope: Scope, runs: list[str]) -> dict[str, list[range]]:
    """For each of these runs that the scope touches, its stretches of episodes, in order and apart."""
    spans: dict[str, list[range]] = defaultdict(list)
    for run, episodes in sorted(scope, key=lambda part: part.episodes.start):
        for own in (spans[name] for name in (runs if run is None else [run])):
            if own and episodes.start <= own[-1].stop:
                own[-1] = range(own[-1].start, max(own[-1].stop, episodes.stop))
            else:
                own.append(episodes)
    return {run: spans[run] for run in runs if run in spans}


def _narrow(select: Node, use: Node, has_episodes: bool) -> Scope:
    where = select.get("where_clause")
    if not where or use.get("column_name_alias"):
        return EVERYTHING
    own: set[Column] = {(_alias(use), name) for name in (("run", "episode") if has_episodes else ("run",))}
    equal = [*_equalities(where), *_join_equalities(select["from_table"])]
    while more := {column for group in equal if group & own for column in group} - own:
        own |= more
    return _allowed(where, own | {(None, name) for _, name in own})


def _allowed(condition: Node, own: set[Column]) -> Scope:
    kind = condition["type"]
    children = condition.get("children", [])
    if kind == "CONJUNCTION_OR":
        return [part for child in children for part in _allowed(child, own)]
    if kind == "CONJUNCTION_AND":
        return _all_of([_allowed(child, own) for child in children])
    if kind == "COMPARE_IN":
        return [part for item in children[1:] for part in _compared(children[0], "EQUAL", item, own)]
    if kind == "COMPARE_BETWEEN":
        ends = {"GREATERTHANOREQUALTO": condition["lower"], "LESSTHANOREQUALTO": condition["upper"]}
        return _all_of([_compared(condition["input"], how, end, own) for how, end in ends.items()])
    if condition["class"] == "COMPARISON":
        left = condition["left"]
        how = kind.removeprefix("COMPARE_")
        right = condition["right"]
        mirrored = _compared(right, _MIRRORED.get(how, how), left, own)
        return _all_of([_compared(left, how, right, own), mirrored])
    return EVERYTHING


def _compared(left: Node, how: str, right: Node, own: set[Column]) -> Scope:
    column = _column(left)
    literal = right.get("literal") or {}
    if column is None or column not in own:
        return EVERYTHING
    if (column[1], how, literal.get("kind")) == ("run", "EQUAL", "STRING"):
        return [Part(run=literal.get("text", ""))]
    if column[1] != "episode" or literal.get("kind") != "INTEGER" or not literal["text"].isdecimal():
        return EVERYTHING
    number = int(decimal.Decimal(literal["text"]))  # `int` alone refuses more than 4,300 digits.
    episodes = {
        "EQUAL": ALL_EPISODES[number : number + 1],
        "LESSTHAN": ALL_EPISODES[:number],
        "LESSTHANOREQUALTO": ALL_EPISODES[: number + 1],
        "GREATERTHAN": ALL_EPISODES[number + 1 :],
        "GREATERTHANOREQUALTO": ALL_EPISODES[number:],
    }
    return [Part(episodes=episodes.get(how, ALL_EPISODES))]


def _all_of(scopes: list[Scope]) -> Scope:
    common = EVERYTHING
    for scope in scopes:
        if len(common) * len(scope) <= _MOST_PARTS:
            common = [
                Part(b.run if a.run is None else a.run, episodes)
                for a in common
                for b in scope
                if a.run is None or b.run in (None, a.run)
                if (episodes := overlap(a.episodes, b.episodes))
            ]
    return common


def overlap(left: range, right: range) -> range:
    return range(max(left.start, right.start), min(left.stop, right.stop))


def _equalities(condition: Node | None) -> Iterator[set[Column]]:
    """Pairs of like-named columns that the condition makes equal."""
    if condition and condition["type"] == "CONJUNCTION_AND":
        for child in condition["children"]:
            yield from _equalities(child)
    elif condition and condition["type"] == "COMPARE_EQUAL":
        left, right = _column(condition["left"]), _column(condition["right"])
        if left and right and left[1] == right[1]:
            yield {left, right}


def _join_equalities(source: Node) -> Iterator[set[Column]]:
    if _is_plain_join(source):
        for name in source.get("using_columns", ()):
            yield {(_alias(table), name.lower()) for table in _joined(source)}
        if source["join_type"] == "INNER":
            yield from _equalities(source.get("condition"))
        yield from _join_equalities(source["left"])
        yield from _join_equalities(source["right"])


def _joined(source: Node) -> list[Node]:
    """The tables whose rows a WHERE clause sees just as they are."""
    if _is_plain_join(source):
        return _joined(source["left"]) + _joined(source["right"])
    return [] if source.get("sample") else [source]


def _is_plain_join(source: Node) -> bool:
    return (
        source.get("join_type") in ("INNER", "LEFT", "RIGHT", "FULL")
        and source.get("ref_type") in ("REGULAR", "CROSS", "NATURAL")
        and not (source.get("sample") or source.get("alias"))
    )


def _is_table(node: Node, table: str) -> bool:
    return str(node.get("table_name", "")).lower() == table


def _alias(table: Node) -> str:
    return str(table.get("alias") or table.get("table_name", "")).lower()


def _column(node: Node) -> Column | None:
    match [name.lower() for name in node.get("column_names", ())]:
        case [name]:
            return None, name
        case [alias, name]:
            return alias, name
    return None


def _walk(tree: Node) -> Iterator[Node]:
    waiting: list[Any] = [tree]
    while waiting:
        if isinstance(item := waiting.pop(), dict):
            yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
