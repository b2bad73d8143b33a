"""How many episodes the default learner plays between updates, and how far it lets them run ahead."""

from isac_dist.learners.auto.settings import DEFAULTS
from isac_dist.options.settings import LEAST_WIDTH, Options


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
