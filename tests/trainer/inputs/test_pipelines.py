from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from input_fns import Arrays, DataError, Feature, register_input
from model_fns import register_model
from tests.support import line, points, points_of, prepared, run, saved_steps, v1, weights
from trainer import ConfigError, run_experiment

X, Y = points_of()


def rows(x=X, y=Y):
    return tf.data.Dataset.from_tensor_slices(({"x": x}, y))


def of_unknown_length(dataset):
    return dataset.filter(lambda *batch: True)


def test_an_input_that_repeats_itself_or_gives_tensors_trains_the_same():
    run(input=lambda: rows().batch(50), model_dir="once", train_steps=12)
    run(input=lambda: rows().batch(50).repeat(), model_dir="repeats", train_steps=12)
    as_tensors = lambda: v1.data.make_one_shot_iterator(rows().batch(50)).get_next()  # noqa: E731
    run(input=as_tensors, model_dir="tensors", train_steps=12)
    assert weights("once") == weights("repeats") == weights("tensors")


def test_a_resumed_dataset_goes_on_from_its_place():
    run(model_dir="whole", train_steps=11)
    run(train_steps=4)
    run(train_steps=11)
    assert weights("run") == weights("whole")


def test_epochs_are_counted_when_the_length_is_not_known():
    result = run(input=lambda: of_unknown_length(rows().batch(100)), epochs=2, train_steps=None)
    assert result.global_step == 6
    with pytest.raises(DataError, match="epochs cannot be counted"):
        run(input=lambda: rows().batch(9).repeat(), epochs=2, train_steps=None, model_dir="b")


def test_training_data_is_never_passed_off_as_evaluation():
    def modeless():
        return rows().batch(50)

    result = run(input=modeless)
    assert result.metrics == {}
    assert "Not evaluated" in str(result)
    assert Path(result.saved_model).is_dir()
    assert run(input=modeless, eval_input=points).metrics["loss"] > 0


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"x": Feature("float32", [4])}, r"gives x as float32 \[\?, 3\], not float32 \[\?, 4\]"),
        ({"x": Feature("int64", [3])}, "gives x as float32"),
        ({"z": Feature("float32", [3])}, "lacks z, has an extra x"),
    ],
)
def test_data_that_disagrees_with_the_spec_is_refused(declared, message):
    register_input("mine", features=declared)(lambda: rows().batch(5))
    with pytest.raises(DataError, match=message):
        run(input="mine")


def test_a_shape_that_only_the_data_shows_is_checked_too():
    signature = ({"x": tf.TensorSpec(None)}, tf.TensorSpec([None]))

    @register_input("mine", features={"x": Feature("float32", [3])})
    def mine():
        batches = [({"x": X[:2]}, Y[:2]), ({"x": X[:2, :2]}, Y[:2])]
        return tf.data.Dataset.from_generator(lambda: batches, output_signature=signature)

    with pytest.raises(DataError, match=r"\[2,2\] is not compatible with expected shape \[\?,3\]"):
        run(input="mine")


@pytest.mark.parametrize(
    ("input", "message"),
    [
        (lambda: rows(X[:, 0]), "no batch dimension"),
        (lambda: None, "must give .* got NoneType"),
        (lambda: rows().take(0).batch(5), "no training batches"),
        (lambda: Arrays({"x": X[:0]}, Y[:0]), "no train rows"),
        (lambda mode: of_unknown_length(rows().take(9 * (mode == "train"))).batch(5), "no eval"),
        (lambda mode: rows(X if mode == "train" else X[:, :2]).batch(5), "the training data"),
        (lambda mode: rows().batch(5).repeat(), "never ends.*--eval_steps"),
        (lambda: tf.data.TextLineDataset("gone").map(lambda _: ({"x": X}, Y)), "gone"),
        (lambda: 1 / 0, r"(?s)ZeroDivisionError.*test_inputs.py"),
    ],
)
def test_an_unusable_input_is_refused_and_leaves_nothing(input, message):
    with pytest.raises(DataError, match=message):
        run(input=input)
    assert not Path("run").exists()


def test_an_endless_evaluation_that_hides_it_stops_at_the_cap(monkeypatch):
    monkeypatch.setattr("trainer.evaluation.evaluator.MAX_BATCHES_PER_PASS", 200)

    def endless(mode):
        return of_unknown_length(rows().batch(50).repeat())

    with pytest.raises(DataError, match="has not ended after 200 batches"):
        run(input=endless)
    assert "trained nothing" in str(run(input=endless, eval_steps=5))


@pytest.mark.parametrize("label", [None, Feature("int64", classes=10)])
def test_a_label_out_of_range_is_a_data_error(label):
    @register_input("digits", label=label)
    def digits():
        images = {"input_image": np.zeros((3, 784), "float32")}
        return tf.data.Dataset.from_tensors((images, np.int64([1, 12, 3])))

    with pytest.raises(DataError, match=r"label.*12"):
        run_experiment(model="mnist_softmax", input="digits")


def test_an_input_with_no_declared_params_accepts_those_it_reads():
    register_model("strict", params={"rate": 0.1})(line)

    def some(params):
        return rows().take(params["rows"]).batch(5)

    assert (
        run(model="strict", input=some, params="rows=10", epochs=1, train_steps=None).global_step
        == 2
    )
    with pytest.raises(ConfigError, match="no param 'rat'"):
        run(model="strict", input=some, params="rows=10,rat=1", model_dir="other")


def test_arrays_never_become_constants_in_the_graph():
    x, y = points_of(rows=500_000)
    run(input=lambda mode: Arrays({"x": x}, y))
    assert sum(file.stat().st_size for file in Path("run").rglob("*")) < x.nbytes / 10


@pytest.mark.parametrize("flag", ["data", "eval_data"])
def test_data_that_the_input_would_ignore_is_refused(flag):
    with pytest.raises(ConfigError, match=f"would ignore --{flag}"):
        run(**{flag: "rows.csv"})


def test_an_input_of_tensors_is_shuffled_anew_each_pass_and_keeps_the_checkpoints_asked_for():
    firsts = []

    def note(batch):
        firsts.append(batch[0])
        return batch

    def shuffled():
        features, y = v1.data.make_one_shot_iterator(rows().shuffle(250).batch(125)).get_next()
        return features, tf.ensure_shape(tf.numpy_function(note, [y], tf.float32), [None])

    run(input=shuffled, train_steps=9, checkpoint_every=3, keep_checkpoints=3)
    assert len(set(firsts[:9:2])) > 3
    assert saved_steps("run") == [3, 6, 9]


def test_an_error_in_a_generator_shows_only_the_users_frames():
    def batches():
        yield 1 / 0

    signature = ({"x": tf.TensorSpec([None, 3])}, tf.TensorSpec([None]))
    with pytest.raises(DataError, match=r"(?s)yield 1 / 0.*ZeroDivisionError") as caught:
        run(input=lambda: tf.data.Dataset.from_generator(batches, output_signature=signature))
    assert "tensorflow" not in str(caught.value)


@pytest.mark.parametrize("start", [0, 3, 9, 30])
def test_workers_never_share_a_batch_wherever_they_resume(start, tmp_path):
    def numbered(mode):
        return tf.data.Dataset.range(10).map(lambda n: ({"x": tf.zeros([1, 3])}, [float(n)]))

    _, data, _ = prepared(tmp_path, model=line, input=numbered)
    firsts = []
    for rank in range(3):
        with tf.Graph().as_default():
            input_fn, hooks = data.train.repeated(start + rank, 3)
            _, labels = input_fn()
            with tf.compat.v1.train.MonitoredSession(hooks=hooks) as session:
                firsts += session.run(labels).tolist()
    assert firsts == [(start + rank) % 10 for rank in range(3)]
