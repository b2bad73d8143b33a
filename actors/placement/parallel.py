"""Independent jobs, as Ray tasks or in this process."""

from collections.abc import Callable, Generator, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from isac_dist.actors.placement.local_ray import local_ray
from isac_dist.core.errors import IsacError


def parallel_map[T](jobs: Sequence[Callable[[], T]], workers: int) -> Generator[tuple[int, T]]:
    """Each job's place and result, as they finish. With no workers, they run here."""
    if not workers:
        yield from enumerate(map(_run, jobs))
        return
    import ray

    with local_ray(workers):
        task: Any = ray.remote(_run)
        waiting = list(enumerate(jobs))[::-1]
        running: dict[Any, int] = {}
        while waiting or running:
            while waiting and len(running) < workers:
                place, job = waiting.pop()
                running[task.remote(job)] = place
            (ready,), _ = ray.wait(list(running))
            try:
                result = ray.get(ready)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except ray.exceptions.RayError as error:
                raise IsacError(f"a worker died ({type(error).__name__}). Try fewer --workers.") from error
            yield running.pop(ready), result


def _run[T](job: Callable[[], T]) -> T:
    with threadpool_limits(1):  # The number of threads changes how BLAS rounds.
        return job()
