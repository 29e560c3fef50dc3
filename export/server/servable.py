"""One loaded version, and the calls that both APIs make of it."""

import dataclasses
import math
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray
from tensorflow_serving.apis import get_model_metadata_pb2

from estimator_base.errors import ExportError, listing
from estimator_base.storage.folder import Storage
from export.feeds import as_array
from export.graphs.saved_model_file import SERVE
from export.predictor import Predictor
from export.serving_rules.findings import in_the_graph
from export.serving_rules.methods import method_problem
from export.serving_rules.refusals import BadRequest, fix_for_values
from export.serving_rules.rest_requests import named_signature, shape_problems
from export.serving_rules.warm_up import warm_up
from export.sources.source import Source
from export.store import SavedModelDir

Arrays = dict[str, NDArray[Any]]

_CANNOT_ANSWER = ("python_op", "asset", "table", "variables")
_STATUS_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


class Servable:
    """Making one loads and warms it up. It is freed when the last request lets go of it."""

    def __init__(self, folder: Path, number: int, tags: Sequence[str]) -> None:
        self.number = number
        source = Source.of_saved_model(folder, tags or SERVE)
        if set(found := source.graph.meta_info_def.tags) != set(tags or SERVE):
            raise ExportError(f"Its tags are {listing(found)}. Name them with --tags.")
        for finding in in_the_graph(source):
            if finding.rule in _CANNOT_ANSWER:
                raise ExportError(f"{finding.problem} {finding.fix}")
        self.signatures, self.signature_defs = source.signatures, source.graph.signature_def
        # Other tools' exports declare shapes that their own clients do not keep to.
        self._holds_to_shapes = SavedModelDir(Storage(folder)).manifest is not None
        self._predictor = Predictor.taking_any_shape(source)
        weakref.finalize(self, self._predictor.close)
        # How long its last REST call took.
        self.seconds_a_call = math.inf
        try:
            warm_up(self._predictor, folder)
        except ExportError as error:
            raise ExportError(f"Its warm-up fails. {error}") from error

    @property
    def signature_map(self) -> Any:
        return get_model_metadata_pb2.SignatureDefMap(signature_def=self.signature_defs)

    def predict(self, name: str, inputs: Mapping[str, Any], outputs: Sequence[str] = ()) -> Arrays:
        """Takes the inputs in the signature's order."""
        signature = self.signatures[name]
        if self._holds_to_shapes and (problems := list(shape_problems(inputs, signature))):
            raise BadRequest(*problems)
        try:
            found = self._predictor(inputs, name, fetch=sorted(outputs))
        except ExportError as error:
            code = getattr(error.__cause__, "error_code", None)
            status = _STATUS_NAMES.get(code, "INVALID_ARGUMENT")
            raise BadRequest(
                *shape_problems(inputs, signature),
                (str(error), fix_for_values(inputs)),
                status=status,
            ) from error
        return {k: v if type(v) is np.ndarray else as_array(v) for k, v in found.items()}

    def classify(self, name: str, examples: list[bytes]) -> list[list[tuple[str, Any]]]:
        """Returns each example's pairs of a label and a score."""
        outputs = self._on_examples("classify", name, examples)
        shape = next(iter(outputs.values())).shape
        labels = outputs.get("classes", np.full(shape, b"")).tolist()
        scores = outputs.get("scores", np.zeros(shape, np.float32))
        return [
            [(label.decode(errors="replace"), score) for label, score in zip(*row, strict=True)]
            for row in zip(labels, scores, strict=True)
        ]

    def regress(self, name: str, examples: list[bytes]) -> NDArray[Any]:
        return self._on_examples("regress", name, examples)["outputs"].reshape(-1)

    def _on_examples(self, method: str, name: str, examples: list[bytes]) -> Arrays:
        signature = dataclasses.replace(named_signature(name, self.signatures), method=method)
        if not examples:
            raise BadRequest(("The request has no examples.", "Send one or more."))
        if not (problem := method_problem(signature)):
            outputs = self.predict(name, {"inputs": examples})
            # Now with the shapes that it really gives.
            given = {
                k: dataclasses.replace(t, shape=outputs[k].shape)
                for k, t in signature.outputs.items()
            }
            problem = method_problem(dataclasses.replace(signature, outputs=given))
            if not problem and all(len(each) == len(examples) for each in outputs.values()):
                return outputs
        suited = [key for key, each in self.signatures.items() if each.method == method]
        fix = f"Set signature_name to one of: {listing(suited)}." if suited else "Use predict."
        raise BadRequest(
            (f"To {method}, the signature {name} {problem or 'must answer each example'}.", fix)
        )
