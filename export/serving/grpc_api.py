"""The gRPC API: PredictionService and ModelService."""

import functools
from collections.abc import Callable
from typing import Any

import grpc
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

from estimator_base.errors import suggest
from export.graphs.signatures import DEFAULT_SIGNATURE
from export.serving.model_manager import ModelManager, Servable
from export.serving.protocol import (
    BadRequest,
    named_signature,
    read_examples,
    read_inputs,
    write_tensor,
)

# A client drops a status that does not fit in its 8 KiB of metadata.
_MAX_MESSAGE_BYTES = 2000


def _rpc(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    @functools.wraps(method)
    def call(self: Any, request: Any, context: Any) -> Any:
        try:
            if not request.HasField("model_spec"):
                raise BadRequest(("Missing ModelSpec.", "Set request.model_spec.name."))
            return method(self, request)
        except BadRequest as error:
            message = str(error).encode()[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
            status = grpc.StatusCode[error.status]
        return context.abort(status, message)

    return call


class GrpcApi(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self, model: ModelManager) -> None:
        self._model = model

    def add_to(self, server: grpc.Server) -> None:
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self, server)

    @_rpc
    def Predict(self, request: Any) -> Any:
        reply = predict_pb2.PredictResponse()
        served, name = self._addressed(request, reply)
        signature = named_signature(name, served.signatures, "FAILED_PRECONDITION")
        inputs = read_inputs({**served.signature_defs[name].defaults, **request.inputs}, signature)
        wanted = list(request.output_filter)
        for key in (key[:80] for key in wanted if key not in signature.outputs):
            cause = f"output_filter names {key!r}, which is no output."
            raise BadRequest((cause, suggest(key, signature.outputs)))
        if len(set(wanted)) < len(wanted):
            raise BadRequest(("output_filter names an output twice.", "Name each once."))
        for key, array in served.predict(name, inputs, wanted).items():
            write_tensor(array, reply.outputs[key])
        return reply

    @_rpc
    def Classify(self, request: Any) -> Any:
        reply = classification_pb2.ClassificationResponse()
        served, name = self._addressed(request, reply)
        for pairs in served.classify(name, read_examples(request.input)):
            classes = [{"label": label, "score": score} for label, score in pairs]
            reply.result.classifications.add(classes=classes)
        return reply

    @_rpc
    def Regress(self, request: Any) -> Any:
        reply = regression_pb2.RegressionResponse()
        served, name = self._addressed(request, reply)
        for value in served.regress(name, read_examples(request.input)).tolist():
            reply.result.regressions.add(value=value)
        return reply

    @_rpc
    def GetModelMetadata(self, request: Any) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            cause = f"metadata_field is {list(request.metadata_field)!s:.200}."
            raise BadRequest((cause, "Set it to ['signature_def']."))
        reply = get_model_metadata_pb2.GetModelMetadataResponse()
        served, _ = self._addressed(request, reply)
        reply.model_spec.signature_name = ""
        reply.metadata["signature_def"].Pack(served.signature_map)
        return reply

    @_rpc
    def GetModelStatus(self, request: Any) -> Any:
        return self._model.status(request.model_spec.name, _version(request.model_spec))

    def _addressed(self, request: Any, reply: Any) -> tuple[Servable, str]:
        """Returns the version and the signature's name, and notes both in the reply."""
        spec, found = request.model_spec, reply.model_spec
        label = spec.version_label if spec.HasField("version_label") else None
        served = self._model.find(spec.name, _version(spec), label)
        found.name, found.signature_name = spec.name, spec.signature_name or DEFAULT_SIGNATURE
        found.version.value = served.number
        return served, found.signature_name


def _version(spec: Any) -> int | None:
    return spec.version.value if spec.HasField("version") else None
