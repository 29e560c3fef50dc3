"""The default command against the imports that it cannot do without."""

import sys

from benchmarks.measuring import command, interleaved, print_header, print_row, ratio, spread, timed

IMPORTS = "import estimator_base; estimator_base.enable_estimator()"


def main(options):
    default = [sys.executable, "-m", "trainer", "--model=mnist_softmax", "--model_dir"]
    sides = {
        "importing TensorFlow and Estimator": lambda: command([sys.executable, "-c", IMPORTS])[0],
        "`python -m trainer --model=mnist_softmax`": lambda: timed(
            lambda f: command([*default, f])
        )[0],
    }
    results = interleaved(sides, options.rounds)
    print_header("command", "seconds", "over the imports")
    for name, seconds in results.items():
        print_row(name, spread(seconds, 2), ratio(seconds, next(iter(results.values()))))
