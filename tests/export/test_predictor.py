import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from export import ExportError, load_predictor
from export.__main__ import main
from trainer import run_experiment

IMAGES = np.random.default_rng(0).random((3, 784))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run_experiment(model="mnist_softmax", model_dir=folder, train_steps=1)
    return run_experiment(model="mnist_softmax", model_dir=folder, train_steps=2)


def test_a_parent_folder_gives_the_newest_version(result):
    for path in (result.saved_model, Path(result.saved_model).parent, result.model_dir):
        assert load_predictor(path).path == result.saved_model


def test_inputs_go_by_key_or_tensor_name_as_arrays_or_lists(result):
    predictor = load_predictor(result.saved_model)
    expected = predictor({"input_image": IMAGES.astype("float32")})["logits"]
    for inputs in (
        {"input_image:0": IMAGES},
        {"input_image": IMAGES.tolist()},
        {"input_image": np.asfortranarray(IMAGES, "float32")},
    ):
        assert np.array_equal(predictor(inputs)["logits"], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([{"input_imag": IMAGES}], "Did you mean 'input_image'"),
        ([{}], r"also needs input_image \(float32 \[\?, 784\]\)"),
        ([IMAGES], "by name"),
        ([{"input_image": IMAGES[0]}], r"takes float32 \[\?, 784\], but got float32 \[784\]. Put"),
        ([{"input_image": [["a"] * 784]}], "got text"),
        ([{"examples": [1]}, "example:serving_default"], "not text"),
        ([{"examples": ["junk"]}, "example:serving_default"], "refused these inputs"),
        ([{}, "serving"], "Did you mean 'serving_default'"),
    ],
)
def test_a_mismatch_says_got_and_expected(result, arguments, message):
    with pytest.raises(ExportError, match=message):
        load_predictor(result.saved_model)(*arguments)


@pytest.mark.parametrize("file", ["saved_model.pb", "variables/variables.index"])
def test_a_cut_file_is_an_export_error(result, file):
    shutil.copytree(result.saved_model, "copy")
    Path("copy", file).write_bytes(Path("copy", file).read_bytes()[:100])
    with pytest.raises(ExportError, match="export it again"):
        load_predictor("copy")


def test_show_prints_the_names_to_feed_and_fetch(result, capsys):
    assert main(["show", result.model_dir]) == 0
    assert "input_image:0    float32 [?, 784]" in capsys.readouterr().out
    assert main(["show", result.model_dir, "--json"]) == 0
    signatures = json.loads(capsys.readouterr().out)["signatures"]
    assert signatures["serving_default"]["outputs"]["class_ids"]["name"] == "class_ids:0"


def test_show_explains_a_folder_with_no_model(capsys):
    assert main(["show", "."]) == 5
    assert "holds no saved_model.pb" in capsys.readouterr().err
