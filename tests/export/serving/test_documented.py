"""TensorFlow Serving's own models give the replies that its documentation and tests show."""

import os

import grpc
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    regression_pb2,
)

from tests.servers import eventually, serving


def examples(*values):
    features = ({"feature": {"x": {"float_list": {"value": [x]}}}} for x in values)
    return {"example_list": {"examples": [tf.train.Example(features=each) for each in features]}}


def test_the_worked_examples_of_the_rest_api(real_data):
    folder = real_data / "models_tf_serving/saved_model_half_plus_three"
    with serving(folder, "half_plus_three") as server:
        status = {"error_code": "OK", "error_message": ""}
        version = {"version": "123", "state": "AVAILABLE", "status": status}
        assert (
            server.get()
            == server.get("/versions/123")
            == (200, {"model_version_status": [version]})
        )
        rows = '{"instances": [1.0,2.0,5.0]}'
        assert server.post(":predict", rows) == (200, {"predictions": [3.5, 4.0, 5.5]})
        assert server.post("/versions/123:predict", {"inputs": [[1]]}) == (
            200,
            {"outputs": [[3.5]]},
        )
        regress = {
            "signature_name": "tensorflow/serving/regress",
            "examples": [{"x": 1.0}, {"x": 2.0}],
        }
        assert server.post(":regress", regress) == (200, {"results": [3.5, 4.0]})
        code, metadata = server.get("/metadata")
        assert (code, metadata["model_spec"]["version"]) == (200, "123")
        signatures = metadata["metadata"]["signature_def"]["signature_def"]
        assert signatures["serving_default"]["inputs"]["x"]["dtype"] == "DT_FLOAT"
        server.url = server.url.removesuffix("_plus_three")
        code, reply = server.post(":predict", rows)
        assert code == 404
        assert reply["error"].startswith("Servable not found for request: Latest(half)")


def test_each_method_on_each_of_its_models(real_data, tmp_path):
    def switch_to(model, number):
        os.symlink(real_data / f"models_tf_serving/saved_model_{model}/00000123", f"m/{number}")
        eventually(lambda: server.states().get(number) == "AVAILABLE")

    os.mkdir("m")
    with serving(tmp_path / "m") as server:
        assert server.post(":predict", {"instances": [1]})[0] == server.get()[0] == 404
        switch_to("half_plus_two_cpu", 1)
        request = {
            "signature_name": "classify_x_to_y",
            "context": {"x": 2.0},
            "examples": [{}, {"x": 4.0}],
        }
        assert server.post(":classify", request) == (200, {"results": [[["", 3.0]], [["", 4.0]]]})
        spec = {"name": "model", "signature_name": "classify_x_to_y"}
        reply = server.stub.Classify(
            classification_pb2.ClassificationRequest(model_spec=spec, input=examples(2))
        )
        assert [each.score for each in reply.result.classifications[0].classes] == [3]
        with pytest.raises(grpc.RpcError, match=r"(?s)INVALID_ARGUMENT.*one of: .*regress_x_to_y"):
            server.stub.Regress(
                regression_pb2.RegressionRequest(model_spec=spec, input=examples(2))
            )
        spec["signature_name"] = "regress_x_to_y2"
        reply = server.stub.Regress(
            regression_pb2.RegressionRequest(model_spec=spec, input=examples(2, 4))
        )
        assert [each.value for each in reply.result.regressions] == [4, 5]

        asked = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec=spec, metadata_field=["signature_def"]
        )
        found = get_model_metadata_pb2.SignatureDefMap()
        assert server.stub.GetModelMetadata(asked).metadata["signature_def"].Unpack(found)
        assert "regress_x2_to_y3" in found.signature_def

        for number, model in enumerate(["half_plus_two_gpu", "half_plus_two_tf2_cpu"], start=2):
            switch_to(model, number)
            assert server.post(":predict", {"instances": [1, 2, 5]})[1] == {
                "predictions": [2.5, 3, 4.5]
            }
        switch_to("counter", 4)
        assert server.predict("incr_counter") == {"output": 1}
        assert server.post(":predict", {"signature_name": "incr_counter_by", "inputs": 3})[1] == {
            "outputs": 4
        }
        assert (
            server.post(":predict", {"signature_name": "incr_counter_by", "instances": [3]})[0]
            == 400
        )
        status = server.models.GetModelStatus(
            get_model_status_pb2.GetModelStatusRequest(model_spec=spec)
        )
        assert [(v.version, v.state == v.AVAILABLE) for v in status.model_version_status] == [
            (number, number == 4) for number in (4, 3, 2, 1)
        ]
        assert server.post("/versions/3:predict", {"instances": [1]})[0] == 404
