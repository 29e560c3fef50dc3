import sys

from estimator_base.cli.verbs import Program
from export import check, convert, predict, show

main = Program(
    "python -m export",
    "Inspects, calls and makes SavedModels.",
    {"show": show, "check": check, "predict": predict, "convert": convert},
).main

if __name__ == "__main__":
    sys.exit(main())
