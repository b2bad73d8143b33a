"""Repeating the papers' experiments."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from isac_dist.actors.placement.deployment import processors
from isac_dist.actors.placement.parallel import parallel_map
from isac_dist.core import destinations
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError, nearest
from isac_dist.options.definitions import checked
from isac_dist.options.keywords import OptimizeOptions
from isac_dist.papers.base import Figure
from isac_dist.papers.isac_bases import Bases
from isac_dist.papers.isac_estimates import Estimates
from isac_dist.papers.isac_search import Search
from isac_dist.papers.td_comparison import StepSizes
from isac_dist.papers.td_convergence import Convergence

PAPERS: dict[str, list[Figure]] = {
    "isac": [Estimates(), Search(), Bases()],
    "td": [Convergence(), StepSizes()],
}

_MOST_WORKERS = 8  # Unless more are asked for: each may need a gigabyte.
_FIGURE = destinations.Kind("a figure", rb"\x89PNG.*Software\x00Matplotlib")


class Reproduction(NamedTuple):
    """`claims` are the table's rows, `figures` the files drawn, and `cuts` what `quick` left out."""

    paper: str
    claims: list[dict[str, Any]]
    figures: list[Path]
    cuts: list[str]


def reproduce(
    paper: str,
    *,
    quick: bool = False,
    output: str | os.PathLike[str] = "figures",
    seed: int | None = None,
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Reproduction:
    """Draw the results figures of the paper "isac" or "td" in the folder `output`, and judge its claims.

    The results depend on the seed, but not on the workers. `progress` is told how many jobs are done, of
    how many.
    """
    if paper not in PAPERS:
        raise InputError(f"unknown paper {paper!r}.{nearest(str(paper), PAPERS)}")
    given = checked(OptimizeOptions, {"seed": seed, "workers": workers})
    seed = int(given.get("seed", 0))
    workers = given.get("workers")
    figures = [dataclasses.replace(figure, **figure.QUICK) if quick else figure for figure in PAPERS[paper]]
    folder = Path(output).expanduser()
    paths = [folder / f"{paper}-{figure.NUMBER}{'-quick' if quick else ''}.png" for figure in figures]
    _prepare(folder, paths)
    done = Reproduction(paper, [], paths, _cuts(PAPERS[paper]) if quick else [])
    for figure, results, path in zip(figures, _results(figures, seed, workers, progress), paths, strict=True):
        done.claims.extend({"figure": figure.NUMBER, **claim.row()} for claim in figure.claims(results))
        _draw(figure, results, path)
    return done


def _prepare(folder: Path, paths: list[Path]) -> None:
    """Whatever stands in the way is found now, rather than after the work."""
    destinations.require_apart_from_stores(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write figures to {folder}: {error.strerror}") from None
    for path in paths:
        destinations.require_replaceable(path, _FIGURE)


def _cuts(figures: list[Figure]) -> list[str]:
    return [
        f"Fig. {figure.NUMBER}: {size:,} {name} instead of {getattr(figure, name):,}"
        for figure in figures
        for name, size in figure.QUICK.items()
    ]


def _results(
    figures: list[Figure], seed: int, workers: int | None, progress: Callable[[int, int], None] | None
) -> list[Array]:
    owners, jobs = zip(*((figure, job) for figure in figures for job in figure.jobs(seed)), strict=True)
    if workers is None:
        workers = min(processors(), _MOST_WORKERS)
    results: dict[int, Array] = {}
    tell = progress or (lambda done, total: None)
    tell(0, len(jobs))
    with contextlib.closing(parallel_map(jobs, min(workers, len(jobs)))) as finished:
        for place, result in finished:
            results[place] = result
            tell(len(results), len(jobs))
    return [
        np.concatenate([results[place] for place, owner in enumerate(owners) if owner is figure])
        for figure in figures
    ]


def _draw(figure: Figure, results: Array, path: Path) -> None:
    import matplotlib.figure

    canvas = matplotlib.figure.Figure((7, 5.2), layout="constrained")
    figure.draw(results, canvas)
    with destinations.replacing(path, _FIGURE) as draft:
        canvas.savefig(draft, dpi=100)
