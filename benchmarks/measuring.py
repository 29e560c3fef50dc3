"""Takes turns between contenders, and prints Markdown rows."""

import contextlib
import io
import statistics
import tempfile
import time


def interleaved(contenders, rounds):
    """Returns each contender's results. Taking turns spreads a machine's moods over them all."""
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            results[name].append(measure())
    return results


def timed(work, *args):
    """Returns the seconds that `work(folder, *args)` takes in a new folder, and its result."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        result = work(folder, *args)
        return time.perf_counter() - start, result


def spread(values, digits=0):
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f}-{high:,.{digits}f})"


def ratio(slow, fast):
    return f"{statistics.median(slow) / statistics.median(fast):.1f}x"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
