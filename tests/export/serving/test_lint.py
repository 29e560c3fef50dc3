"""A model with each fault that `check` knows."""

import json
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from export import check
from export.__main__ import main
from export.serving.warm_up import WARM_UP_FILE
from tests.foreign import doubler, graph_session, placeholder, save, word_ids
from tests.support import v1


def built(build, **options):
    def make():
        with graph_session() as session:
            return save(session, *build(placeholder()), **options)

    return make


def without(make, part):
    def damaged():
        shutil.rmtree(Path(folder := make(), part))
        return folder

    return damaged


def with_warm_up(records, compression=""):
    def make():
        file = Path(folder := doubler(), WARM_UP_FILE)
        file.parent.mkdir()
        with tf.io.TFRecordWriter(str(file), compression) as writer:
            for record in records:
                writer.write(record)
        return folder

    return make


def warm_up_request(key="x", dtype=tf.float32):
    log = PredictionLog()
    log.predict_log.request.inputs[key].CopyFrom(tf.make_tensor_proto([[1.0, 2.0]], dtype))
    return log.SerializeToString()


def cut_short():
    file = Path(doubler(), "saved_model.pb")
    file.write_bytes(file.read_bytes()[:99])
    return "model"


def pinned(x):
    with tf.device("/device:GPU:0"):
        return {"x": x}, {"y": x + 1}


def from_examples(outputs):
    def build(_):
        examples = placeholder([None], tf.string, "examples")
        x = tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([], tf.float32)})["x"]
        return {"inputs": examples}, outputs(x)

    return build


FAULTS = [
    ("version_folder", lambda: doubler(folder="model/latest")),
    ("tags", lambda: doubler(tags=["train"])),
    ("serving_default", lambda: doubler(name="predict")),
    ("load", cut_short),
    ("variables", without(doubler, "variables")),
    ("table", lambda: word_ids(is_filled=False)),
    ("asset", without(word_ids, "assets")),
    ("asset", lambda: word_ids(as_asset=False)),
    ("python_op", built(lambda x: ({"x": x}, {"y": tf.numpy_function(abs, [x], tf.float32)}))),
    ("unfed_input", built(lambda x: ({"x": x}, {"y": x * placeholder([], name="keep")}))),
    ("bare_placeholder", built(lambda x: ({"x": x}, {"y": x + 1, "key": x}))),
    ("sparse", built(lambda x: ({"x": x, "s": v1.sparse_placeholder(tf.int64)}, {"y": x + 1}))),
    ("missing_tensor", built(lambda x: ({"x": x}, {"y": v1.TensorInfo(name="gone:0", dtype=1)}))),
    ("declaration", built(lambda x: ({"x": v1.TensorInfo(name="x:0", dtype=9)}, {"y": x + 1}))),
    ("method", built(lambda x: ({"inputs": x}, {"scores": x + 1}), method="classify")),
    ("method", built(from_examples(lambda x: {"scores": x}), method="classify")),
    ("method", built(from_examples(lambda x: {"outputs": tf.stack([x, x], 1)}), method="regress")),
    ("warm_up", with_warm_up([warm_up_request("z")])),
    ("warm_up", with_warm_up([warm_up_request(dtype=tf.float64)])),
    ("warm_up", with_warm_up([PredictionLog(session_run_log={}).SerializeToString()])),
    ("warm_up", with_warm_up([warm_up_request()] * 1001)),
    ("warm_up", with_warm_up([warm_up_request()], "GZIP")),
]


@pytest.mark.parametrize(("rule", "make"), FAULTS)
def test_each_fault_is_found_with_a_fix(rule, make, capsys):
    assert main(["check", make(), "--json"]) == 5
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert findings[0]["rule"] == rule
    assert {finding["rule"] for finding in findings if finding["is_fault"]} <= {rule, "load"}
    assert all(finding["fix"] for finding in findings)


@pytest.mark.parametrize(
    ("rules", "make"),
    [
        ([], doubler),
        ([], word_ids),
        ([], with_warm_up([warm_up_request(), b""])),
        ([], built(from_examples(lambda x: {"outputs": x}), method="regress")),
        (["devices"], built(pinned)),
        (["unbatched_output"], built(lambda x: ({"x": x}, {"y": tf.reduce_sum(x)}))),
    ],
)
def test_a_sound_model_passes_with_at_most_a_warning(rules, make):
    verdict = check(make())
    assert ([finding.rule for finding in verdict.findings], verdict.exit_code) == (rules, 0)


def mixed(x):
    word, count = placeholder([None], tf.string, "word"), placeholder([None], tf.int64, "count")
    outputs = {"y": x + 1, "length": tf.strings.length(word), "twice": 2 * count}
    return {"x": x, "word": word, "count": count}, outputs


ROW = {"x": [1_700_000_001, 2.5], "word": "a", "count": 3}
COLUMNS = {key: [value] for key, value in ROW.items()}


@pytest.mark.parametrize(
    ("request_", "problems"),
    [
        ({"instances": [ROW, ROW | {"word": {"b64": "AP8="}, "x": [float("nan"), 3e7]}]}, []),
        ({"inputs": COLUMNS | {"ignored": [1]}}, []),
        ({"instances": [ROW, ROW | {"extra": 1}]}, ["Instance 2 has the extra key 'extra'"]),
        (
            {"inputs": {"x": [[1, 2]], "wrod": ["a"], "count": [1]}},
            ["lacks the key 'word'", "Did you mean 'word'"],
        ),
        (
            {"instances": [{"x": [1], "word": 1, "count": 1.0}]},
            ["but got 1.0", "but got 1.", "got float32 [1, 1]"],
        ),
        ({"instances": [ROW, ROW | {"x": [1]}]}, ["different lengths"]),
        ({"instances": [ROW | {"x": [None, 1]}]}, ["as NaN"]),
        ({"instances": [ROW | {"word": {"b64": "!"}}]}, ["not base64"]),
        ({"instances": [[1, 2]]}, ["does not name its inputs"]),
        ({"instances": [ROW], "inputs": COLUMNS}, ["exactly one of"]),
        ({"instances": [ROW], "signature_name": "serving"}, ["Did you mean 'serving_default'"]),
        ({"examples": [ROW]}, ["is for Classify and Regress"]),
        ({"instances": [ROW | {"x": [2**70, 1]}]}, []),
        ({"instances": [ROW | {"x": [10**400, 1]}]}, ["cannot hold"]),
        ({"instances": [ROW | {"count": 2**70}]}, ["cannot hold"]),
        ({"instances": [ROW | {"word": "\ud800"}]}, ["not JSON"]),
        ("{", ["not JSON"]),
        pytest.param("[" * 10**5, ["not JSON"], id="deep"),
    ],
)
def test_a_request_is_told_what_is_missing_extra_or_wrong(request_, problems):
    Path("request.json").write_text(request_ if isinstance(request_, str) else json.dumps(request_))
    findings = check(built(mixed)(), request="request.json").findings
    assert len(findings) == len(problems)
    for finding, problem in zip(findings, problems, strict=True):
        assert problem in f"{finding.problem} {finding.fix}"


def test_a_whole_number_in_an_example_is_int64_whatever_the_model_wants():
    folder = built(from_examples(lambda x: {"outputs": x}), method="regress")()
    for value, faults in (("1.0", 0), ("1", 1), (2**70, 0), (2**63, 1), (10**400, 1)):
        Path("request.json").write_text(f'{{"examples": [{{"x": {value}}}]}}')
        assert len(check(folder, request="request.json").faults) == faults


def test_a_load_fault_has_the_errors_own_problem_and_fix():
    (finding,) = check(cut_short()).findings
    assert "is cut short or is no SavedModel" in finding.problem
    assert finding.fix == "Copy or export it again."
