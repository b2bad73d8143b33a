"""Discrete-event models, in SimPy and Ciw, which decide inside their processes."""

import ciw
import simpy


def overflow(waiting, limit=12):
    return int(waiting >= limit)


def call_centre(rng, decide, record, agents=9):
    """A caller may be passed to an outside centre, for a fee."""
    env = simpy.Environment()
    desk = simpy.Resource(env, agents)

    def call(length):
        if decide(len(desk.queue), actions=2):
            record(cost=6)
            return
        began = env.now
        with desk.request() as turn:
            yield turn
            record(cost=2 * (env.now - began))
            yield env.timeout(length)

    def callers():
        for gap, length in rng.exponential([0.2, 1], (100, 2)).tolist():
            yield env.timeout(gap)
            record(cost=2.5 * agents * gap)
            env.process(call(length))

    env.process(callers())
    env.run()


def send_out(broken, limit=7):
    return int(broken >= limit)


def workshop(rng, decide, record, fitters=4):
    """Twelve machines. One that breaks waits for a fitter, or goes to a contractor, who takes a day."""
    env = simpy.Environment()
    bench = simpy.Resource(env, fitters)

    def machine(luck):
        while True:
            yield env.timeout(luck.exponential(8))
            began, repair = env.now, luck.exponential(1.5)
            if decide(len(bench.queue) + bench.count, actions=2):
                record(cost=55)
                yield env.timeout(1)
            else:
                with bench.request() as turn:
                    yield turn
                    yield env.timeout(repair)
            record(cost=20 * (env.now - began))

    for luck in rng.spawn(12):
        env.process(machine(luck))
    env.run(60)
    record(cost=18 * 60 * fitters)


def turn_away(present, limit=25):
    return int(present >= limit)


def clinic(seed, decide, record, doctors=6):
    def baulks(present, **_):
        refused = decide(present, actions=2)
        record(cost=7 * refused + 0.5 * present + doctors)
        return float(refused)

    ciw.seed(seed)
    network = ciw.create_network(
        arrival_distributions=[ciw.dists.Exponential(3)],
        service_distributions=[ciw.dists.Exponential(1)],
        number_of_servers=[doctors],
        baulking_functions=[baulks],
    )
    ciw.Simulation(network).simulate_until_max_customers(80, method="Arrive")
