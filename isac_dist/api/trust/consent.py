"""A store is data. Code that it names or holds is loaded through `permitted`, and only with consent."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

from isac_dist.actors.shipping.bundle import KEPT_AS, Bundle
from isac_dist.actors.shipping.kept_code import run_files
from isac_dist.api.trust import signatures
from isac_dist.api.trust.arguments import with_passwords
from isac_dist.core import literals, passwords
from isac_dist.core.errors import ConsentError
from isac_dist.experiment import named
from isac_dist.options.settings import CODE_OPTIONS, Options
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import RunRecord

# Wider than what any loader takes for code: a Python file, or a colon before anything but numbers.
_NAMES_CODE = re.compile(r"\.py|:(?!\s*(?:[-+]?[\d.][-+\d.,e\s]*)?(?:\+|$))", re.IGNORECASE)
_SHIPPED = ("isac_dist.problems.inventory:smooth_reorder", "isac_dist.problems.gridworld:stripes")
_FILES_SHOWN = 20


class Permitted(NamedTuple):
    """A run's code as this machine can load it."""

    options: Options
    """With what was given again, the arguments' passwords, and the paths of any copy from the store."""
    objects: dict[str, Any]
    """What was given again as an object."""
    files: list[str]
    copied: bool
    """Whether the files are the store's copy."""
    fingerprints: list[str]

    def source(self, key: str) -> Any:
        """What to load for an option: the object, or else the text."""
        return self.objects.get(key, getattr(self.options, key))


class _Item(NamedTuple):
    """One thing that decides what runs. `value` is JSON."""

    label: str
    value: Any
    shown: str

    def fingerprint(self, record: RunRecord) -> str:
        """It holds for this run alone, under any name and in any store."""
        return hashlib.sha256(json.dumps([record.created, self.label, self.value]).encode()).hexdigest()


@contextlib.contextmanager
def permitted(
    reader: RunReader,
    keys: Collection[str],
    given: Mapping[str, Any],
    trust: bool = False,
    vouched: Collection[str] | None = None,
) -> Iterator[Permitted]:
    """Load the options `keys` inside this, from what it yields, and load no others.

    `given` is what the user has named or passed again, `arg` included; None counts as not given. What comes
    from the store needs a signature or `trust`, or this raises a ConsentError. In a job, `vouched` are the
    fingerprints of what its submitter saw, and the files are the store's.
    """
    record = reader.record()
    again = {key: given[key] for key in keys if given.get(key) is not None}
    names, objects = named(again)
    options = Options.from_json(record.options | names)
    arguments = given.get("arg") or {}

    stored = [key for key in keys if key not in again]
    bundle = None
    may_name_files = any(is_code(getattr(options, key)) for key in stored) or (
        "problem" in stored and _has_text(list(options.arg.values()))
    )
    if may_name_files and again.keys() == objects.keys() and (arrays := reader.arrays(KEPT_AS)):
        bundle = Bundle.from_arrays(arrays)
    items = _items(bundle.options(options, "") if bundle else options, stored, bundle)
    if "problem" in again and _has_text([v for key, v in options.arg.items() if key not in arguments]):
        items.append(_arguments(options))
    if "problem" in again:
        items += _choices(options)
    if "restart" in keys:  # Only a learner has restarts, and only a learner loads its source's policy.
        items += _source_policy(record, options)

    fingerprints = [item.fingerprint(record) for item in items]
    foreign = {
        fingerprint: item
        for fingerprint, item in zip(fingerprints, items, strict=True)
        if fingerprint not in (vouched or ()) and not signatures.is_signed(fingerprint)
    }
    if foreign and not trust:
        raise ConsentError(record.name, [f"{i.label}: {i.shown}" for i in foreign.values()], list(foreign))
    signatures.sign(foreign)

    if "problem" in keys:
        options = replace(options, arg=with_passwords(record.name, options.arg, arguments))
    with run_files(bundle, options, insist=vouched is not None) as found:
        yield Permitted(found.options, objects, found.files, found.copied, fingerprints)


def own(options: Options, allowed: list[str], record: RunRecord, bundle: Bundle | None) -> list[str]:
    """Sign the code that this user has chosen for the run, and return its fingerprints with those `allowed`.

    `options` and `bundle` must not be read back from the store, where another may have changed them.
    """
    items = _items(options, CODE_OPTIONS, bundle)
    if _has_text(list(options.arg.values())):
        items.append(_arguments(options))
    fingerprints = [item.fingerprint(record) for item in items]
    signatures.sign(fingerprints)
    return allowed + fingerprints


def _items(options: Options, keys: Collection[str], bundle: Bundle | None) -> list[_Item]:
    code = {key: getattr(options, key) for key in sorted(keys)}
    items = [_Item(key, text, repr(text)) for key, text in code.items() if is_code(text)]
    # Some of Gymnasium's environments import what they are told to, and a named file is sent to workers.
    texts = _texts(list(options.arg.values()))
    reaches_out = any(is_code(text) or os.path.isfile(text) for text in texts)  # noqa: PTH113
    if "problem" in keys and options.arg and (is_code(options.problem) or reaches_out):
        items.append(_arguments(options))
    if "problem" in keys:
        items += _choices(options)
    if bundle:
        files = [*map(repr, bundle.files)][:_FILES_SHOWN] + ["…"] * (len(bundle.files) > _FILES_SHOWN)
        shown = f"{', '.join(files)}; in the folder {bundle.folder!r}, importing from {bundle.roots!r}"
        items.append(_Item("files kept in the store", bundle.digest(), shown))
    return items


def _arguments(options: Options) -> _Item:
    public = passwords.hide(options.arg)
    return _Item("arguments", literals.to_json(public), repr(public))


def _choices(options: Options) -> list[_Item]:
    """Texts among them reach the simulator as arguments do."""
    choices = {name: fields.get("choices") for name, fields in (options.vary or {}).items()}
    return [_Item("choices", choices, repr(choices))] if _has_text(list(choices.values())) else []


def _source_policy(record: RunRecord, options: Options) -> list[_Item]:
    policy = record.description["source"]["policy"] if "source" in record.description else None
    is_loaded = options.ratios == "mixture" and policy != options.policy
    return [_Item("policy", policy, repr(policy))] if is_loaded and is_code(policy) else []


def is_code(text: str | None) -> bool:
    """Whether an option's value may name code that is not built in."""
    return text is not None and text not in _SHIPPED and _NAMES_CODE.search(text) is not None


def _has_text(value: Any) -> bool:
    """Numbers only size a model. Text may be a command, a module or a file."""
    return any(_texts(value))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | PurePath):
        yield str(value)
    elif isinstance(value, list | tuple | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)
