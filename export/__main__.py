import sys

from estimator_base.cli.verbs import Program
from export.verbs.showing import show

main = Program("python -m export", "Works with SavedModels.", {"show": show}).main

if __name__ == "__main__":
    sys.exit(main())
