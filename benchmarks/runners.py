"""The sleeping simulator of `scale` under RLlib's runners. The first use installs RLlib and PyTorch."""

from benchmarks.common import Row, ask_peer, peer_python
from benchmarks.scale import ACTORS
from isac_dist.actors.placement.local_ray import quiet


def measure():
    python = peer_python("runners", "ray[rllib]==2.61.0", "torch==2.13.0")
    with quiet():
        rates = ask_peer(python, "rllib_runners", ACTORS)
    for key, mode in (("episodes", "whole episodes"), ("fragments", "fragments of equal length")):
        one, many = rates["one"][key], rates["many"][key]
        source = f"{many:,.0f} against {one:,.0f} steps/s; sampling only"
        yield Row(f"RLlib, 16 runners over one, {mode}", many / one, source=source)
