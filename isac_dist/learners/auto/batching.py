"""How many episodes the default learner keeps, plays between updates, and lets run ahead."""

from isac_dist.learners.auto.settings import DEFAULTS
from isac_dist.learners.base import Task
from isac_dist.offpolicy.surface.surrogate import MAX_TRIES
from isac_dist.options.settings import LEAST_WIDTH, Options


def default_window(task: Task) -> int:
    """It is bounded in steps, but holds several batches, and as many tries as a surrogate can use."""
    assert task.options.width
    affordable = DEFAULTS.window_steps // (task.trial_steps or task.time_limit or 1)
    needed = max(8 * task.options.width, MAX_TRIES if task.policy.variables else 0)
    return max(min(affordable, DEFAULTS.window_episodes), needed)


def default_lag(options: Options) -> int:
    """Among many actors, most would wait for a batch's slowest episode, and then for the update."""
    assert options.width
    return DEFAULTS.wide_lag if options.width > LEAST_WIDTH and not options.batch else 0


def batch_size(options: Options, wanted: float) -> int:
    """The first batches are small, when each episode teaches most: two at least, to try and to explore."""
    assert options.width and options.window
    width = options.width
    under_way = 1 + options.lag
    if options.lag:  # Once the actors have enough to do, the batches that are under way share the growth.
        size = max(round(min(wanted, width)), round(wanted / under_way), -(-width // under_way))
    else:  # Actors that begin together then also end together.
        size = max(width * round(wanted / width), width // 2)
    return options.batch or min(max(size, 2), options.window)
