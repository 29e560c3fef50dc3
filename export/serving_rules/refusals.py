"""A request that TensorFlow Serving would refuse, with the status that it would give."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from estimator_base.errors import ExportError, listing, suggest
from export.graphs.signatures import Signature

LARGEST_REQUEST = 2**26
# A cause, and its fix.
Problem = tuple[str, str]


class BadRequest(ExportError):
    def __init__(self, *problems: Problem, status: str = "INVALID_ARGUMENT") -> None:
        """`status` is the name of a gRPC status code."""
        super().__init__(" ".join(f"{cause} {fix}" for cause, fix in problems))
        self.problems, self.status = problems, status


def too_large(what: str = "The request") -> BadRequest:
    limit = f"{what} is past the limit of {LARGEST_REQUEST >> 20} MiB."
    return BadRequest((limit, "Send fewer rows."), status="RESOURCE_EXHAUSTED")


def fix_for_values(inputs: Mapping[str, Any]) -> str:
    """For inputs that one of the model's ops refuses."""
    rows = {len(each): key for key, each in inputs.items() if getattr(each, "ndim", 0)}
    if len(rows) > 1:
        found = listing(f"{key} has {count:,}" for count, key in rows.items())
        return f"Send as many rows for each input; {found}."
    if list(inputs) == ["inputs"]:
        return "In JSON 'examples', write 1.0 for a float and 1 for an int64."
    return "Send values that the model takes."


def key_problems(sent: Collection[str], signature: Signature, where: str) -> Iterator[Problem]:
    for key, tensor in signature.inputs.items():
        if key not in sent:
            yield f"{where} lacks the key {key!r}.", f"Add it, as part of {tensor}."
    extra = [key[:80] for key in sent if key not in signature.inputs]
    for key in extra[:8]:
        yield f"{where} has the extra key {key!r}.", f"Remove it. {suggest(key, signature.inputs)}"
    if extra[8:]:
        yield f"It also has {listing(extra[8:], 3)}.", "Remove them too."
