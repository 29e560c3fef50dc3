import datetime

import numpy as np
import pytest
import tensorflow as tf

from input_fns import Feature, Spec
from input_fns.feature_types.date import calendar
from model_fns import preprocess
from tests.support import v1

NAN = float("nan")


def in_a_graph(build):
    """As Estimator runs it, where `==` on tensors compares identity."""
    with tf.Graph().as_default(), v1.Session() as session:
        fetches = build()
        session.run(v1.tables_initializer())
        return session.run(fetches)


def preprocessed(feature, values):
    def build():
        result = preprocess(
            {"x": tf.constant(values, feature.dtype)}, {"spec": Spec({"x": feature})}
        )
        return {
            name: getattr(result, name) for name in ("numbers", "categories", "buckets", "tokens")
        }

    return in_a_graph(build)


def test_a_missing_number_is_the_mean_with_a_flag_or_else_its_default():
    fields = {"kind": "number", "mean": 10, "deviation": 2, "boundaries": [9, 13]}
    seen = preprocessed(Feature("float32", **fields, has_missing=True), [8, 14, NAN])
    assert seen["numbers"].tolist() == [[-1, 0], [2, 0], [0, 1]]
    assert seen["buckets"].tolist() == [[1], [3], [4]]
    unseen = preprocessed(Feature("float32", **fields), [10, NAN])
    assert (unseen["numbers"].tolist(), unseen["buckets"].tolist()) == ([[0], [0]], [[2], [2]])
    assert preprocessed(Feature("float32", **fields, default=0), [NAN])["numbers"].tolist() == [
        [-5]
    ]


def test_unknown_categories_share_an_id_and_lists_are_padded_with_zero():
    one = preprocessed(Feature("string", vocabulary=["a", "b"], default="b"), ["a", " b ", "c", ""])
    assert one["categories"][:, 0].tolist() == [2, 3, 1, 3]
    many = Feature("int64", [None], kind="category", vocabulary=["7"], default=-1, length=3)
    assert preprocessed(many, [[7, 8], [7, -1]])["tokens"]["x"].tolist() == [[2, 1, 0], [2, 0, 0]]


def test_words_ignore_case_and_spacing_around_marks():
    ids = preprocessed(
        Feature("string", kind="text", length=5), ["École, oui!", "école , OUI !", ""]
    )
    first, second, empty = ids["tokens"]["x"].tolist()
    assert first == second
    assert (len(set(first[:4])), first[4], empty) == (4, 0, [0] * 5)


@pytest.mark.parametrize(
    ("order", "format"),
    [
        ("ymd", "%Y-%m-%dT%H:%M:%SZ"),
        ("dmy", "%d.%m.%Y %H:%M"),
        ("mdy", "%m/%d/%Y %I:%M %p"),
        ("mdy", "%Y-%m-%d %H:%M"),
    ],
)
def test_calendar_features_agree_with_pythons_calendar(order, format):
    hours = np.random.default_rng(0).integers(24 * 365 * 220, size=2000).tolist()
    times = [datetime.datetime(1890, 1, 1) + datetime.timedelta(hours=each) for each in hours]
    texts = [time.strftime(format) for time in times] + [""]
    feature = Feature("string", kind="date", date_order=order)
    years, parts = in_a_graph(lambda: calendar("x", tf.constant(texts), feature))
    expected = [[t.month - 1, t.day - 1, t.weekday(), t.hour] for t in times] + [[12, 31, 7, 24]]
    assert np.transpose(list(parts.values())).tolist() == expected
    exact = [time.year + (time.timetuple().tm_yday - 1) / 365.25 for time in times] + [NAN]
    np.testing.assert_allclose(years, exact, atol=0.01, rtol=0)


def test_text_that_is_no_date_is_refused_rather_than_taken_as_missing():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"takes dates.*soon"):
        preprocessed(Feature("string", kind="date"), ["soon"])
