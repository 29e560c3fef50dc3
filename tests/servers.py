"""`python -m export serve` as a real process, with real clients."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc
import httpx
import tensorflow as tf
from tensorflow_serving.apis import model_service_pb2_grpc, predict_pb2, prediction_service_pb2_grpc

from tests.support import process_environment


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, process, log, name):
        self.process, self._log, self.name = process, log, name
        eventually(lambda: "gRPC: " in self.log or process.poll() is not None)
        assert process.poll() is None, self.log
        self.url, self.address = re.search(r"REST: (\S+)\ngRPC: (\S+)", self.log).groups()
        self.http = httpx.Client(trust_env=False, timeout=60)
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        self.channel = grpc.insecure_channel(self.address, options)
        self.stub = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.models = model_service_pb2_grpc.ModelServiceStub(self.channel)

    @property
    def log(self):
        return self._log.read_text()

    def post(self, ending, body, **options):
        content = body if isinstance(body, str | bytes) else json.dumps(body)
        reply = self.http.post(self.url + ending, content=content, **options)
        assert reply.headers["content-type"] == "application/json"
        return reply.status_code, reply.json()

    def get(self, ending=""):
        reply = self.http.get(self.url + ending)
        return reply.status_code, reply.json()

    def states(self):
        return {
            int(v["version"]): v["state"] for v in self.get()[1].get("model_version_status", ())
        }

    def request(self, signature="", **inputs):
        tensors = {key: tf.make_tensor_proto(value) for key, value in inputs.items()}
        spec = {"name": self.name, "signature_name": signature}
        return predict_pb2.PredictRequest(model_spec=spec, inputs=tensors)

    def predict(self, signature="", **inputs):
        reply = self.stub.Predict(self.request(signature, **inputs))
        return {key: tf.make_ndarray(tensor).tolist() for key, tensor in reply.outputs.items()}


@contextlib.contextmanager
def serving(folder, name="model"):
    flags = [folder, f"--model_name={name}", "--rest_api_port=0", "--port=0"]
    with tempfile.NamedTemporaryFile() as log:
        command = [sys.executable, "-m", "export", "serve", *flags]
        with subprocess.Popen(
            command, stdout=log, stderr=log, env=process_environment()
        ) as process:
            try:
                server = Server(process, Path(log.name), name)
                with server.http, server.channel:
                    yield server
                assert "Traceback" not in server.log, server.log
            finally:
                process.kill()
