"""The command line."""

import sys

from estimator_base.cli.commands import Program
from export import check, convert, predict, serve, show

main = Program(
    "python -m export",
    "Inspects, calls, makes and serves SavedModels.",
    {"show": show, "check": check, "predict": predict, "convert": convert, "serve": serve},
).main

if __name__ == "__main__":
    sys.exit(main())
