"""A slow SimPy model that misbehaves once for each file that appears in its folder of orders."""

import math
import os
import time
from pathlib import Path

import simpy

ORDERS_IN = "in "  # Before the folder's path, or a job would be sent a copy of the folder.


def admit(waiting, limit=3):
    return int(waiting < limit)


def desk(rng, decide, record, clerks=2, orders="", seconds=0.0):
    order = _take_order(orders)
    time.sleep(3600 if order == "hang" else seconds)
    env = simpy.Environment()
    counter = simpy.Resource(env, clerks)

    def visit(length):
        began = env.now
        with counter.request() as turn:
            yield turn
            record(waited=env.now - began)
            yield env.timeout(length)

    def visitors():
        for gap, length in rng.exponential([0.5, 1.0], (12, 2)).tolist():
            yield env.timeout(gap)
            is_admitted = decide(len(counter.queue), actions=2)
            if order == "exit":
                os._exit(1)
            if order == "raise":
                raise RuntimeError("a passing fault")
            record(lost=1 - is_admitted, wages=math.nan if order == "nan" else clerks * gap)
            if is_admitted:
                env.process(visit(length))

    env.process(visitors())
    env.run()


def _take_order(orders):
    for order in Path(orders.removeprefix(ORDERS_IN)).iterdir() if orders else ():
        try:
            order.unlink()
        except FileNotFoundError:  # Another simulator took it.
            continue
        return order.name
    return None
