"""What the Classify and Regress APIs ask of a signature."""

from export.graphs.signatures import Signature, Tensor


def method_problem(signature: Signature) -> str | None:
    """Completes "The signature ...", if TensorFlow Serving would refuse it for its method."""
    inputs, outputs = signature.inputs, signature.outputs
    if signature.method not in ("classify", "regress"):
        return None
    if list(inputs) != ["inputs"] or inputs["inputs"].dtype != "string":
        return "must take one string input, of serialized Examples, under the key 'inputs'"
    if signature.method == "regress":
        value = outputs.get("outputs")
        is_column = value and (
            _has_rank(value, 1) or (_has_rank(value, 2) and _width(value) in (1, None))
        )
        if len(outputs) != 1 or not value or value.dtype != "float32" or not is_column:
            return "must give one float32 'outputs' of the shape [batch] or [batch, 1]"
        return None
    wanted = {"classes": "string", "scores": "float32"}
    widths = {_width(tensor) for tensor in outputs.values()} - {None}
    fits = all(wanted.get(key) == t.dtype and _has_rank(t, 2) for key, t in outputs.items())
    if not outputs or not fits or len(widths) > 1:
        return "must give string 'classes', float32 'scores' or both, of one shape [batch, classes]"
    return None


def _has_rank(tensor: Tensor, rank: int) -> bool:
    return tensor.shape is None or len(tensor.shape) == rank


def _width(tensor: Tensor) -> int | None:
    return tensor.shape[-1] if tensor.shape else None
