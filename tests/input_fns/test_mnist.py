from pathlib import Path

import numpy as np
import pytest
import tf_keras

from input_fns import DataError
from input_fns.mnist.inputs import mnist, mnist_full
from tests.support import write_idx
from trainer import run_experiment

NO_DATA = {"data": (), "eval_data": ()}


def write_digits(folder, part, labels, suffix="", side=28):
    images = np.random.default_rng(0).integers(0, 256, (len(labels), side, side))
    write_idx(Path(folder, f"{part}-images-idx3-ubyte{suffix}"), images)
    write_idx(Path(folder, f"{part}-labels-idx1-ubyte{suffix}"), np.array(labels))
    return images


def test_the_sample_is_shuffled_and_split_without_overlap():
    train, test = mnist("train", NO_DATA), mnist("eval", NO_DATA)
    assert (len(train), len(test)) == (4500, 500)
    assert len(set(train.labels[:60])) == len(set(test.labels)) == 10
    rows = [{row.tobytes() for row in part.features["input_image"]} for part in (train, test)]
    assert not rows[0] & rows[1]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_files_are_read_gzipped_or_not(suffix):
    images = write_digits("data", "train", [1, 2, 3], suffix)
    write_digits("data", "t10k", [4], suffix)
    params = NO_DATA | {"data": ["data"]}
    assert np.array_equal(mnist("train", params).features["input_image"], images.reshape(3, -1))
    assert mnist("eval", params).labels.tolist() == [4]
    assert not mnist("train", params).note


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_cut_file_is_named(suffix):
    write_digits("data", "train", [1, 2, 3], suffix)
    file = Path(f"data/train-images-idx3-ubyte{suffix}")
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(DataError, match=f"Cannot read .*{file.name}"):
        run_experiment(model="mnist_softmax", data="data")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (
            {"part": "train", "labels": [1, 12]},
            r"Row 2 of the train data has the label 12, outside",
        ),
        ({"part": "train", "labels": []}, "has no train rows"),
        ({"part": "train", "labels": [1], "side": 20}, r"\[1, 20, 20\]; expected \[1, 28, 28\]"),
        ({"part": "t10k", "labels": [1]}, "must hold train-images-idx3-ubyte"),
    ],
)
def test_unusable_digits_are_refused_and_leave_nothing_behind(written, message):
    write_digits("data", **written)
    with pytest.raises(DataError, match=message):
        run_experiment(model="mnist_softmax", data="data")
    assert not Path("runs").exists()


def test_the_full_set_comes_through_keras(monkeypatch):
    images = np.zeros((3, 28, 28), "uint8")
    np.savez("m.npz", x_train=images, y_train=[1, 2, 3], x_test=images[:1], y_test=[4])
    monkeypatch.setattr(tf_keras.src.datasets.mnist, "get_file", lambda *a, **k: "m.npz")
    assert mnist_full("train", NO_DATA).labels.tolist() == [1, 2, 3]
    assert mnist_full("eval", NO_DATA).labels.tolist() == [4]


def test_a_failed_download_says_how_to_do_without(monkeypatch):
    def offline(*args, **kwargs):
        raise Exception("URL fetch failure")

    monkeypatch.setattr(tf_keras.src.datasets.mnist, "get_file", offline)
    with pytest.raises(DataError, match=r"could not get MNIST .*--data=FOLDER"):
        mnist_full("train", NO_DATA)
