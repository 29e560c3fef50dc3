import json

import numpy as np
import pytest
import tensorflow as tf

from input_fns import Arrays, DataError, Feature, Spec


@pytest.mark.parametrize("dtype", ["float32", tf.float32, np.float32, np.dtype("float32")])
def test_a_dtype_may_be_spelled_in_any_usual_way(dtype):
    assert str(Feature(dtype, [None, 2])) == "float32 [?, ?, 2]"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Feature("flaot32"), "Did you mean 'float32'"),
        (lambda: Feature("int64", 3), "list of positive sizes"),
        (lambda: Feature("int64", [-1]), "list of positive sizes"),
        (lambda: Feature("int64", default="a"), "does not suit"),
        (lambda: Spec({"x": "float32"}), "declared as"),
        (lambda: Arrays({"x": [1, 2]}, [1]), "x has 2, the label has 1"),
        (lambda: Arrays(np.zeros(3)), "by name"),
    ],
)
def test_a_wrong_declaration_shows_the_right_one(make, message):
    with pytest.raises(DataError, match=message):
        make()


def test_a_spec_survives_json():
    spec = Spec({"a b": Feature("string", [None], default="é")}, Feature("int64", classes=3))
    assert Spec.from_json(json.loads(json.dumps(spec.to_json()))) == spec
