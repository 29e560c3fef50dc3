"""Runs each command of a JSON list as a script, to pay for one import of TensorFlow only."""

import json
import os
import runpy
import sys

for command in json.loads(sys.argv[1]):
    sys.argv = command
    sys.path[0] = os.path.dirname(sys.argv[0])
    runpy.run_path(sys.argv[0], run_name="__main__")
