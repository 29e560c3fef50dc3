import gzip
import json
import math
import re
import socket
import time

import grpc
import numpy as np
import psutil
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from export import load_predictor
from input_fns import Arrays
from tests.servers import serving
from tests.support import ROOT, plane, python, regress
from tests.tables import people, reversals
from trainer import run_experiment

ROW = {"x": [1, 2, 3.5], "word": "é", "count": 7}


def echo(features, labels, mode):
    y = plane(features["x"])
    word = tf.identity(features["word"])
    outputs = {"y": y, "same": features["x"] * 1, "word_bytes": word, "next": features["count"] + 1}
    if mode == "infer":
        sets = {
            "serving_default": outputs,
            "text": {"said": word},
            "total": {"sum": tf.reduce_sum(y)},
        }
        export_outputs = {k: tf.estimator.export.PredictOutput(v) for k, v in sets.items()}
        return tf.estimator.EstimatorSpec(mode, outputs, export_outputs=export_outputs)
    return regress(y, labels, mode)


def rows(mode):
    features = {
        "x": np.ones((9, 3), "float32"),
        "word": ["a"] * 9,
        "count": np.arange(9, dtype="int32"),
    }
    return Arrays(features, np.ones(9, "float32"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run_experiment(model=echo, input=rows, train_steps=2, model_dir=folder)
    with serving(folder) as running:
        running.predictor = load_predictor(folder)
        yield running


def test_rows_and_columns_give_what_the_predictor_does(server):
    columns = {key: [value] * 2 for key, value in ROW.items()}
    y = server.predictor(columns)["y"]
    row = {"same": [1, 2, 3.5], "word_bytes": {"b64": "w6k="}, "next": 8, "y": float(str(y[0]))}
    assert server.post(":predict", {"instances": [ROW] * 2}) == (200, {"predictions": [row] * 2})
    outputs = {key: [value] * 2 for key, value in row.items()}
    assert server.post(":predict", {"inputs": columns | {"ignored": 1}})[1] == {"outputs": outputs}
    assert server.post(":predict", {"signature_name": "text", "instances": ["a"]})[1] == {
        "predictions": ["a"]
    }
    packed = gzip.compress(json.dumps({"instances": [ROW]}).encode())
    assert server.post(":predict", packed, headers={"Content-Encoding": "gzip"})[0] == 200


def test_nan_infinity_and_bytes_come_back(server):
    row = ROW | {"x": [math.nan, -math.inf, 0.1], "word": {"b64": "AP8A"}}
    (reply,) = server.post(":predict", {"instances": [row]})[1]["predictions"]
    assert (repr(reply["same"]), reply["word_bytes"]) == ("[nan, -inf, 0.1]", {"b64": "AP8A"})


@pytest.mark.parametrize(
    ("ending", "body", "code", "message"),
    [
        (
            ":predict",
            {"instances": [ROW | {"wrod": 1}]},
            400,
            "extra key 'wrod'.*Did you mean 'word'",
        ),
        (
            ":predict",
            {"instances": [ROW | {"x": [1, 2]}]},
            400,
            r"float32 \[\?, 3\], but got .*\[1, 2\]",
        ),
        (":predict", {"instances": [ROW | {"count": 2**31}]}, 400, "cannot hold"),
        (":predict", {"instances": [ROW | {"count": True}]}, 400, "int32 .*but got true"),
        (":predict", {"instances": [ROW], "signature_name": 1}, 400, "is not text"),
        (":predict", {"instances": [[1, 2, 3]], "signature_name": "total"}, 400, "Send 'inputs'"),
        (":predict", {"instances": [{"b64": "/w=="}], "signature_name": "text"}, 400, "said_bytes"),
        (":predict", r'{"instances": ["\ud800NaN"], "signature_name": "text"}', 400, "not JSON"),
        (":predict", '{"inputs": [[1, 2, 1e999]], "signature_name": "total"}', 400, "no float can"),
        (":classify", '{"examples": [{"x": -1e999}]}', 400, "no float can"),
        (":predict", {"examples": [ROW]}, 400, "exactly one of 'instances', 'inputs'"),
        (":classify", {"examples": [ROW]}, 400, "is neither"),
        (":predict", b"\xff", 400, "not JSON"),
        pytest.param(":predict", "[" * 10**6, 400, "not JSON", id="deep"),
        pytest.param(":predict", "[" * 10**6 + "NaN", 400, "not JSON", id="deep with NaN"),
        (":explain", {}, 400, "Malformed request"),
        ("/versions/1:predict", {}, 404, r"Specific\(model, 1\)"),
        ("/labels/stable:predict", {}, 400, "version label"),
        ("%2F..%2F..%2Fetc:predict", {}, 404, "Servable not found"),
    ],
)
def test_a_bad_rest_request_is_told_its_fault(server, ending, body, code, message):
    got, reply = server.post(ending, body)
    assert (got, list(reply)) == (code, ["error"])
    assert re.search(message, reply["error"]), reply


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
KEYS = st.sampled_from(["x", "word", "count", "b64"])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner)
)


@settings(max_examples=300)
@given(
    form=st.sampled_from(["instances", "inputs"]), key=KEYS, value=VALUES, is_whole=st.booleans()
)
def test_no_json_gets_a_server_error(server, form, key, value, is_whole):
    request = {
        "instances": [ROW | {key: value}],
        "inputs": {k: [v] for k, v in ROW.items()} | {key: value},
    }
    assert server.post(":predict", {form: value if is_whole else request[form]})[0] in (200, 400)


def test_an_oversized_request_is_refused_at_once_and_the_server_lives_on(server):
    started, port = time.monotonic(), int(re.search(r":(\d+)/", server.url)[1])
    for head in (b"Content-Length: 9999999999", b"Content-Length: many"):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(
                b"POST /v1/models/model:predict HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n" % head
            )
            assert connection.recv(12)[-3:] in (b"413", b"400")
    unannounced = (b" " * 2**20 for _ in range(65))
    assert server.http.post(f"{server.url}:predict", content=unannounced).status_code == 413
    assert (
        server.post(
            ":predict", gzip.compress(bytes(2**27), 1), headers={"Content-Encoding": "gzip"}
        )[0]
        == 413
    )
    request = server.request("text", word=["a"])
    request.inputs["word"].tensor_shape.dim[0].size = 10**12
    for each in (request, server.request("text", word=[b"a" * 2**26])):
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            server.stub.Predict(each)
    assert time.monotonic() - started < 60
    assert server.predict("text", word=["a"]) == {"said": [b"a"]}


def test_it_listens_on_loopback_alone_and_to_no_other_name(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    addresses = [
        each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"
    ]
    assert addresses == ["127.0.0.1"] * 2
    assert server.post(":predict", {"instances": [ROW]}, headers={"Host": "page.example"})[0] == 403


def test_a_port_in_use_is_named(server, tmp_path):
    port = server.address.partition(":")[2]
    done = python(
        "-m", "export", "serve", tmp_path, "--rest_api_port=0", f"--port={port}", check=False
    )
    assert (done.returncode, "another --port" in done.stderr) == (2, True)


def test_grpc_filters_outputs_and_replies_in_the_fields_that_serving_uses(server):
    request = server.request(x=[[1.0, 2, 3]], word=[b"\xff\0"], count=[7])
    request.output_filter[:] = ["same", "word_bytes"]
    reply = server.stub.Predict(request)
    assert sorted(reply.outputs) == ["same", "word_bytes"]
    assert list(reply.outputs["same"].float_val) == [1, 2, 3]
    assert list(reply.outputs["word_bytes"].string_val) == [b"\xff\0"]
    assert reply.model_spec.signature_name == "serving_default"
    assert reply.model_spec.version.value in server.states()


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (lambda r: r.output_filter.append("z"), "INVALID_ARGUMENT", "'z', which is no output"),
        (lambda r: r.output_filter.extend("yy"), "INVALID_ARGUMENT", "twice"),
        (
            lambda r: r.inputs["x"].CopyFrom(tf.make_tensor_proto(np.ones((1, 3)))),
            "INVALID_ARGUMENT",
            "DT_DOUBLE",
        ),
        (lambda r: r.inputs["x"].tensor_shape.dim.add(size=2), "INVALID_ARGUMENT", "does not hold"),
        (
            lambda r: r.inputs["x"].tensor_shape.dim.add(size=-1),
            "INVALID_ARGUMENT",
            "does not hold",
        ),
        (
            lambda r: setattr(r.model_spec, "signature_name", "z"),
            "FAILED_PRECONDITION",
            "no signature",
        ),
        (lambda r: setattr(r.model_spec, "name", "z"), "NOT_FOUND", "Latest(z)"),
        (lambda r: r.ClearField("model_spec"), "INVALID_ARGUMENT", "Missing ModelSpec"),
    ],
)
def test_a_bad_grpc_request_gets_servings_status(server, change, status, message):
    change(request := server.request(x=[[1.0, 2, 3]], word=["a"], count=[7]))
    with pytest.raises(grpc.RpcError) as caught:
        server.stub.Predict(request)
    assert (caught.value.code().name, message in caught.value.details()) == (status, True)


def test_raw_text_goes_to_seq2seq_and_text_comes_back():
    run_experiment(
        model="seq2seq", data=reversals(), params={"units": 32}, train_steps=250, model_dir="run"
    )
    with serving("run/export") as server:
        assert server.predict(word=["abé", "ca"]) == {"text": ["éba".encode(), b"ac"]}
        for inputs in ({"source": ["a"]}, {"word": ["a"], "source": ["a"]}):
            with pytest.raises(grpc.RpcError, match=r"(?s)INVALID_ARGUMENT.*'source'.*word"):
                server.predict(**inputs)


def test_the_manuals_clients_work(capsys):
    page = (ROOT / "docs/serving.md").read_text()
    table = people().rename(columns={"label": "income"})[["price", "city", "income"]]
    run_experiment(model="wide_deep", data=table, label="income", export_dir="serving/census")
    with serving("serving/census", "census") as server:
        for body, verb in re.findall(r"curl -d '(.*)' \\\n.*census(:\w+)", page):
            code, reply = server.post(verb, body)
            assert (code, "yes" in str(reply)) == (200, True)
        (client,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
        exec(client.replace("localhost:8500", server.address), {})
    assert "[[b'yes']]" in capsys.readouterr().out
