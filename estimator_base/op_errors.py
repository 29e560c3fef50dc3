"""Finds the cause in the long messages that TensorFlow gives when an op fails."""

import re

_NOISE = (
    r"\A.*?\nDetected at node.*?\nNode: '[^\n]*'\n",  # The stack that built the op.
    r"\n*Original stack trace for.*",
    r"\s*\[\[\{*node [^\n]*\]\]",
    r"\{\{function_node [^}]*\}\} ?",
    r"\AGraph execution error:\s*",
)


def op_error_text(error: Exception) -> str:
    """Returns the cause as a sentence."""
    text = getattr(error, "message", str(error))
    for noise in _NOISE:
        text = re.sub(noise, "", text, flags=re.DOTALL)
    return text.strip()[:2000].rstrip(".") + "."


def failed_op_name(error: Exception) -> str | None:
    names = re.findall(
        r"\[\[\{*node ([^\s}\]]+)|\[\[([^\s{\]]+)\]\]", getattr(error, "message", "")
    )
    return "".join(names[-1]) if names else None
