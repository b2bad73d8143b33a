# %% [markdown]
# # From two functions to a saved policy
#
# Each `# %%` begins a cell, so editors and Jupytext open this file as a notebook. It also runs as a script.
#
# A machine wears as it works, and earns less the more worn it is. Each day we either run it or service it.

# %%
from gymnasium.spaces import Discrete

import isac_dist as isac


def reset(rng):
    return 0


def step(wear, service, rng):
    if service:
        return 0, -20.0, False
    return min(wear + rng.poisson(1.0), 30), 10.0 - 0.5 * wear, False


machine = isac.Simulator(reset, step, Discrete(31), Discrete(2), max_steps=60)

# %% [markdown]
# Check it first. The policy services the machine, softly, above a threshold of wear.

# %%
for finding in isac.check(machine, policy="threshold:1", initial=20):
    print(finding)

# %% [markdown]
# Optimise. `workers=0` stays in this process; leave it out to use every core through Ray.

# %%
run = isac.optimize(machine, policy="threshold:1", initial=20, max_steps=10_000, workers=0)
print(run.parameters, run.history()[-1]["interval"])

# %% [markdown]
# Budgets are totals. A store holds no code, so a simulator that was an object is passed again.

# %%
run = isac.resume(run.name, problem=machine, max_steps=20_000, workers=0)
print(isac.sql("select observation as wear, avg(action) as serviced from steps group by 1 order by 1"))

# %% [markdown]
# The saved policy needs neither Ray nor the store.

# %%
run.policy.save("service.json")
policy = isac.load_policy("service.json")
print([policy.act(wear, greedy=True) for wear in range(15)])
