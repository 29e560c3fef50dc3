"""What the built-in models reach with default settings, on third-party data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.tables import COLUMNS, clean_copies
from export import load_predictor
from input_fns import DataError
from input_fns.mnist.inputs import read_idx
from tests.tables import image_file, read
from trainer import run_experiment


def adult(real_data):
    return {"data": real_data / "adult/adult.data", "columns": COLUMNS, "label": "income"}


def test_adult(real_data):
    _, test = clean_copies(real_data, ".")
    metrics = run_experiment(model="wide_deep", **adult(real_data), eval_data=test).metrics
    assert metrics["auc"] >= 0.908
    assert metrics["accuracy"] >= 0.852


def test_adults_test_file_as_published_is_a_mismatch(real_data):
    with pytest.raises(DataError, match=r"adult.test, line 2.*16,281 of 16,281.*'<=50K\.'"):
        run_experiment(
            model="wide_deep", **adult(real_data), eval_data=real_data / "adult/adult.test"
        )


def test_the_defaults_also_suit_500_rows(real_data):
    train, test = (pd.read_csv(file, names=COLUMNS) for file in clean_copies(real_data, "."))
    result = run_experiment(model="wide_deep", data=train[:500], eval_data=test, label="income")
    assert result.metrics["auc"] >= 0.87


def test_california_housing(real_data):
    data = real_data / "california_housing/housing.csv"
    assert (
        run_experiment(model="wide_deep", data=data, label="median_house_value").metrics["rmse"]
        <= 58_000
    )


def test_sms_spam(real_data):
    settings = {"data": str(real_data / "sms_spam/SMSSpamCollection"), "columns": ["label", "sms"]}
    assert sum(map(len, read(**settings))) == 5574
    assert run_experiment(model="text_classifier", **settings).metrics["accuracy"] >= 0.98


def test_mnist_records_give_a_model_for_raw_rows_and_jpeg_bytes(real_data):
    result = run_experiment(
        model="image_classifier", data=real_data / "mnist_tfrecord", label="image_class"
    )
    images = read_idx(real_data / "mnist_t10k/t10k-images-idx3-ubyte.gz", 3)[:300]
    labels = read_idx(real_data / "mnist_t10k/t10k-labels-idx1-ubyte.gz", 1)[:300]
    predictor = load_predictor(result.saved_model)
    raw = predictor({"image_floats": images.reshape(-1, 784) / 255 - 0.5})
    files = {"image_floats_bytes": [image_file(image, "JPEG") for image in images]}
    for served in (raw, predictor(files, "image:serving_default")):
        assert np.mean(served["class_ids"][:, 0] == labels) > 0.9


def test_flower_photos_give_a_model_for_raw_rows_and_jpeg_bytes(real_data):
    result = run_experiment(model="image_classifier", data=real_data / "image_folder")
    files = sorted((real_data / "image_folder").glob("*/*.jpg"))
    predictor = load_predictor(result.saved_model)
    raw = predictor(
        {"image": [np.array(Image.open(f).resize((64, 64), Image.BILINEAR)) for f in files]}
    )
    encoded = predictor({"image_bytes": [f.read_bytes() for f in files]}, "image:serving_default")
    for served in (raw, encoded):
        assert np.mean(served["classes"][:, 0] == [f.parent.name.encode() for f in files]) > 0.7


@pytest.mark.long
def test_fashion_mnist_as_png_folders(fashion_mnist):
    for part in ("train", "t10k"):
        images = read_idx(fashion_mnist / f"{part}-images-idx3-ubyte.gz", 3)
        for index, label in enumerate(read_idx(fashion_mnist / f"{part}-labels-idx1-ubyte.gz", 1)):
            Path(part, str(label)).mkdir(parents=True, exist_ok=True)
            Path(part, str(label), f"{index}.png").write_bytes(image_file(images[index]))
    result = run_experiment(model="image_classifier", data="train", eval_data="t10k")
    assert result.metrics["accuracy"] >= 0.85


@pytest.mark.long
def test_spelling_to_phonemes(real_data):
    data = real_data / "text_pairs/cmudict_sample.dict"
    result = run_experiment(model="seq2seq", data=data, columns="word,phonemes", label="phonemes")
    assert result.metrics["exact_match"] >= 0.30
    assert load_predictor(result.saved_model)({"word": ["bat"]})["text"].tolist() == [b"B AE1 T"]
