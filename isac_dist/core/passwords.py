"""Finding passwords in text and in arguments, so that none is stored or shown."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

HIDDEN = "***"

_PASSWORD = r"password|passwd|passphrase|pwd"
_KEY = r"(?:api|access|auth|secret)[_-]?(?:key|token)|secret|\btoken"  # As numbers, these are a model's own.
_NAME = rf"(?:{_PASSWORD}|{_KEY})"
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\{[^}]*\}"""
_PLACES = re.compile(
    # user:password@host. A path turns :// into :/, a password may hold @, and :8080/ is a port.
    r"\w\w:[/\\]{1,2}[^\s:/]{0,200}:(?!\d+[/?])(\S{1,2000})(?=@)"
    r"|^[\w.-]+:([^\s/]+)(?=@[\w.():-]+/)"  # The same with no scheme, as in user:password@host/database.
    rf"|[?&]\w{{0,50}}{_NAME}=([^\s&]+)"  # In a URL's query.
    rf"|;\s?{_NAME}\s*=\s*({_QUOTED}|[^;\n]+)"  # In ODBC's connection strings.
    rf"|{_NAME}\s*=\s*({_QUOTED}|\S+)"  # In libpq's.
    rf"""|{_NAME}["']\s*:\s*({_QUOTED})""",  # In JSON, or a printed dict.
    re.IGNORECASE,
)
_SHORTEST = 4  # A shorter password cannot be told from the rest of a message.
_DEEPEST = 40  # Deeper than a store accepts. It ends a list that contains itself.

_met: set[str] = set()


def scrub(text: str) -> str:
    """The text without what looks like a password, and without any that this process has been given."""
    for password in sorted(_met, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(password)}(?![^\W_])", HIDDEN, text)
    return _hide(text, "", [])  # type: ignore[no-any-return]


def hide(value: Any) -> Any:
    """A copy of text, or of nested lists, tuples and dicts, with HIDDEN in place of each password."""
    return _hide(value, "", [])


def find(value: Any) -> list[str]:
    """What `hide` would replace."""
    found: list[str] = []
    _hide(value, "", found)
    return found


def holding(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the arguments that hold a password."""
    return {key: value for key, value in arguments.items() if find({key: value})}


def note(value: Any) -> None:
    """From now on, `scrub` knows the passwords in this value wherever they stand."""
    for password in find(value):
        _met.update(form for form in (password, unquote(password)) if len(form) >= _SHORTEST)


def is_noted(password: str) -> bool:
    return password in _met


def _hide(value: Any, name: str, found: list[str], depth: int = 0) -> Any:
    """`name` is the key under which the value stands."""
    if depth > _DEEPEST:
        return value

    def replace(match: re.Match[str]) -> str:
        assert match.lastindex  # The password is the one group that took part, and it ends the match.
        found.append(match[match.lastindex].strip("'\"{}"))
        return match[0].removesuffix(match[match.lastindex]) + HIDDEN

    if type(value) is dict:
        return {_hide(key, "", found): _hide(item, str(key), found, depth + 1) for key, item in value.items()}
    if name == "dict" and type(value) is list and all(type(p) is list and len(p) == 2 for p in value):
        return [[key, _hide(item, str(key), found, depth + 1)] for key, item in value]  # As a store has one.
    if type(value) in (list, tuple):
        return type(value)(_hide(item, name, found, depth + 1) for item in value)
    if name and _is_password(name, value):
        found.append(str(value))
        return HIDDEN
    if isinstance(value, PurePath):
        return type(value)(_PLACES.sub(replace, str(value)))
    return _PLACES.sub(replace, value) if isinstance(value, str) else value


def _is_password(name: str, value: Any) -> bool:
    if type(value) in (int, float):
        return re.search(rf"(?:{_PASSWORD})$", name, re.IGNORECASE) is not None
    return isinstance(value, str) and value != "" and re.search(rf"{_NAME}$", name, re.IGNORECASE) is not None
