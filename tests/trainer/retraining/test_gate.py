"""The rules on their own, over many seeded days, with models whose true quality is known."""

import numpy as np
import pytest

from input_fns import Feature, Spec
from model_fns.tasks.base import Predictions
from model_fns.tasks.classification import BINARY
from trainer.evaluation.eval_set import Batch, EvalSet
from trainer.objective import Objective
from trainer.retraining.gate import Gate, Reason

SPEC = Spec({"x": Feature("float64", [2])}, Feature("int64", classes=2))
TRIES = 40


def day(seed, truth=(3, 0), rows=400, corrupt=0):
    """The last `corrupt` rows have random labels."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 2))
    labels = (x @ truth + random.logistic(size=rows) > 0).astype(int)
    labels[rows - corrupt :] = random.integers(2, size=corrupt)
    return EvalSet([Batch({"x": x}, labels)], SPEC)


def model(*weights):
    def scorer(rows):
        (batch,) = rows.batches()
        p = 1 / (1 + np.exp(-batch.features["x"] @ weights))
        return Predictions(BINARY, batch.labels, p > 0.5, np.ones(len(p)), p, p)

    return scorer


def judge(candidate, served, rows, tolerance=0, threshold=None, **more):
    return Gate(Objective.parse("auc"), tolerance, threshold, candidate, served).judge(rows, **more)


def passes(make):
    return sum(not make(seed).reasons for seed in range(TRIES))


def test_noise_never_displaces_a_good_model_on_a_day_of_corrupt_labels():
    def verdict(seed):
        return judge(model(0.03, 1), model(1, 0), day(seed, corrupt=400), reference=day(99))

    assert passes(verdict) == 0
    # Comparing the two on that day's rows alone would let it through about every other time.
    scores = [verdict(seed).scores for seed in range(TRIES)]
    assert sum(each["candidate"] >= each["served"] for each in scores) > TRIES / 4


def test_noise_is_hardly_ever_the_first_model():
    assert passes(lambda seed: judge(model(0, 1), None, day(seed, corrupt=400))) <= 1
    assert passes(lambda seed: judge(model(1, 0), None, day(seed))) == TRIES


def test_honest_drift_gets_through():
    drifted = lambda seed: judge(model(1, 1), model(1, 0), day(seed, (3, 3)), reference=day(99))  # noqa: E731
    assert passes(drifted) == TRIES
    assert drifted(0).scores["candidate_on_kept_rows"] < drifted(0).scores["served_on_kept_rows"]


def test_a_label_that_now_means_something_else_is_refused():
    verdict = judge(model(0, 1), model(1, 0), day(0, (0, 3)), reference=day(99))
    assert list(verdict.reasons) == [Reason.COLLAPSED]


def test_a_duller_model_does_not_get_through_on_half_corrupt_labels():
    def verdict(seed):
        return judge(model(1, 0.7), model(1, 0), day(seed, corrupt=250), reference=day(99))

    assert passes(verdict) == 0


def test_one_corrupt_file_among_good_ones_is_noticed():
    def verdict(seed, corrupt):
        rows = day(seed, rows=1000, corrupt=corrupt)
        return judge(model(1, 0), model(1, 0), rows, new_rows=np.arange(1000) >= 800)

    assert passes(lambda seed: verdict(seed, 200)) == 0
    assert passes(lambda seed: verdict(seed, 0)) == TRIES


def test_tolerated_drops_do_not_add_up_and_a_gain_repays_them():
    rows, served, regression, decisions = day(0, rows=1000), model(1, 0), 0, []
    for noise in np.arange(0.05, 0.6, 0.05):
        verdict = judge(
            model(1, noise), served, rows, tolerance=0.015, earlier_regression=regression
        )
        decisions.append(verdict.reasons)
        if not verdict.reasons:
            served, regression = model(1, noise), verdict.cumulative_regression
    best, last = (each(rows).value("auc") for each in (model(1, 0), served))
    assert 0 < best - last <= 0.015
    assert "with earlier drops" in next(filter(None, decisions))[Reason.CUMULATIVE_REGRESSION]
    assert (
        judge(
            model(1, 0), served, rows, tolerance=0.015, earlier_regression=regression
        ).cumulative_regression
        < 1e-3
    )


def test_the_threshold_and_a_score_that_cannot_be_computed():
    reasons = judge(model(1, 0), None, day(0), threshold=0.99).reasons
    assert reasons == {Reason.BELOW_THRESHOLD: "it misses --gate_threshold=0.99"}
    one_class = EvalSet([Batch({"x": np.ones((9, 2))}, np.ones(9, int))], SPEC)
    assert (
        "cannot be computed" in judge(model(1, 0), model(1, 0), one_class).reasons[Reason.NO_SCORE]
    )


@pytest.mark.parametrize(
    ("text", "is_higher_better"),
    [("auc", True), ("top_5_accuracy", True), ("average_loss", False), ("min:spread", False)],
)
def test_an_objective_knows_its_direction(text, is_higher_better):
    assert Objective.parse(text).is_higher_better == is_higher_better


@pytest.mark.parametrize("text", ["spread", "accuracy_loss", "max:"])
def test_an_objective_in_doubt_asks_for_its_direction(text):
    with pytest.raises(ValueError, match="which way"):
        Objective.parse(text)
