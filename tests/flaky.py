"""Simulators that fail on some seeds, are slow, or hang."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium


def hold_the_gil(seconds):
    """As an extension module might. A signal does not end it."""
    if os.name == "nt":
        ctypes.PyDLL("kernel32").Sleep(int(1000 * seconds))
    else:
        ctypes.PyDLL(None).system(f"exec sleep {seconds} >/dev/null 2>&1".encode())


def fails(seed, share):
    return seed % 100 < 100 * share


class Flaky(gymnasium.Env):
    """Four steps of reward about 1. On a `share` of seeds, step `at` goes wrong; -1 is the reset.

    `log` is a file that gets a letter for each reset, step and close.
    """

    observation_space = gymnasium.spaces.Discrete(5)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, share=0.0, how="raise", at=2, seconds=600, log=None):
        self.share, self.how, self.at, self.seconds, self.log = share, how, at, seconds, log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.doomed = fails(seed, self.share)
        self.t = -1
        self._act("r")
        return 0, {}

    def step(self, action):
        self._act("s")
        return self.t, 1 + 0.1 * action + self.np_random.normal(0, 0.01), self.t == 4, False, {}

    def close(self):
        self._write("c")

    def _act(self, letter):
        self._write(letter)
        if self.doomed and self.at in (self.t, "all"):
            self._write("!")
            {
                "raise": lambda: 1 / 0,
                "exit": lambda: os._exit(1),
                "sleep": lambda: time.sleep(self.seconds),
                "hold": lambda: hold_the_gil(self.seconds),
                "spin": lambda: sum(range(10**15)),
            }[self.how]()
        self.t += 1

    def _write(self, letter):
        if self.log:
            with Path(self.log).open("a") as file:
                file.write(letter)
