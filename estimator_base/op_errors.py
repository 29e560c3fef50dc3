"""Finds the cause in the long messages that TensorFlow gives when an op fails."""

import re

from estimator_base.plugins.user_code import is_users_file

_NOISE = (
    r"\A.*?\nDetected at node.*?\nNode: '[^\n]*'\n",  # The stack that built the op.
    r"\n*Original stack trace for.*",
    r"\n\s*\[\[[^\n]*\]\](?: \[Op:[^\n]*)?",
    r"\n\s*=== Source Location Trace.*",
    r"\{\{function_node [^}]*\}\} ?",
    r"\AGraph execution error:\s*",
)


def op_error_text(error: Exception) -> str:
    """Returns the cause as a sentence."""
    text = getattr(error, "message", str(error))
    for noise in _NOISE:
        text = re.sub(noise, "", text, flags=re.DOTALL)
    # An exception from Python code within a graph arrives as the text of its traceback.
    text = re.sub(
        r'\n+  File "([^"]*)", line.*(?:\n    .*)*',
        lambda frame: "\n" + frame[0].lstrip("\n") if is_users_file(frame[1]) else "",
        text,
    )
    return re.sub(r"\n\n+", "\n", text).strip()[:2000].rstrip(".") + "."


def failed_op_name(error: Exception) -> str | None:
    names = re.findall(
        r"\[\[\{*node ([^\s}\]]+)|\[\[([^\s{\]]+)\]\]", getattr(error, "message", "")
    )
    return "".join(names[-1]) if names else None
