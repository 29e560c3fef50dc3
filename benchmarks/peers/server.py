"""The server that one would write by hand: `tf.saved_model.load` behind Starlette and gRPC."""

import concurrent.futures
import sys

import grpc
import numpy as np
import tensorflow as tf
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

folder, rest_port, grpc_port = sys.argv[1:]
model = tf.saved_model.load(folder)
function = model.signatures["serving_default"]
inputs = function.structured_input_signature[1]


async def predict(request):
    rows = (await request.json())["instances"]
    found = function(
        **{k: tf.constant([row[k] for row in rows], t.dtype) for k, t in inputs.items()}
    )
    columns = {
        key: np.char.decode(t.numpy().astype(bytes)).tolist()
        if t.dtype == tf.string
        else t.numpy().tolist()
        for key, t in found.items()
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return JSONResponse({"predictions": rows})


class Servicer(prediction_service_pb2_grpc.PredictionServiceServicer):
    def Predict(self, request, context):
        found = function(**{k: tf.constant(tf.make_ndarray(t)) for k, t in request.inputs.items()})
        return predict_pb2.PredictResponse(
            outputs={k: tf.make_tensor_proto(t) for k, t in found.items()}
        )


server = grpc.server(concurrent.futures.ThreadPoolExecutor(16))
prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Servicer(), server)
server.add_insecure_port(f"127.0.0.1:{grpc_port}")
server.start()
application = Starlette(routes=[Route("/v1/models/default:predict", predict, methods=["POST"])])
uvicorn.run(application, port=int(rest_port), log_level="error")
