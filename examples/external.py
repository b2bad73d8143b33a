"""Another program as a black box: it is given a seed and the settings, and prints its metrics as JSON.

    isac run examples/external.py:kiln --vary degrees=700.0..1200.0 --vary fuel=gas,wood,electric

Here that program is a few lines of Python. Put your own command in its place.
"""

import json
import subprocess
import sys

PROGRAM = """
import json, random, sys
luck, degrees, fuel = random.Random(int(sys.argv[1])), float(sys.argv[2]), sys.argv[3]
spoiled = sum(abs(luck.gauss(degrees, 40) - 1000) > 80 for pot in range(200))
print(json.dumps({"spoiled": spoiled, "cost": 3 * spoiled + degrees * {"gas": 0.1}.get(fuel, 0.15)}))
"""


def kiln(seed, degrees=900.0, fuel="wood"):
    command = [sys.executable, "-c", PROGRAM, str(seed), str(degrees), fuel]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
