"""A SimPy model that decides inside a process: should this caller be passed to an outside centre?

    pip install simpy
    isac run examples/call_centre.py:centre --policy examples/call_centre.py:overflow
        --vary limit=1..30 --vary agents=1..15 --minimize "2 * waited + 6 * passed_on + 2.5 * staffed"

Without --policy and its --vary, a policy is learned instead.
"""

import simpy


def overflow(waiting, limit=12):
    return int(waiting >= limit)


def centre(rng, decide, record, agents=9, minutes=30):
    env = simpy.Environment()
    desk = simpy.Resource(env, agents)

    def call(length):
        if decide(len(desk.queue), actions=2):
            record(passed_on=1)
            return
        began = env.now
        with desk.request() as turn:
            yield turn
            record(waited=env.now - began)
            yield env.timeout(length)

    def callers():
        while env.now < minutes:
            # Each caller's luck is drawn as they arrive, so it is the same whatever is decided.
            gap, length = rng.exponential([0.2, 1.0])
            yield env.timeout(gap)
            record(staffed=agents * gap)
            env.process(call(length))

    env.process(callers())
    env.run()
