import dataclasses
import datetime
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from estimator_base.display import Series
from model_fns.tasks.base import Predictions
from model_fns.tasks.classification import (
    BINARY,
    MULTICLASS,
    confusion_matrix,
    roc_plots,
    roc_points,
)
from tests.conftest import DATA_SETTING
from tests.jobs import call, deliver, sales, shuffled
from trainer import ConfigError, new_plugin, report, rollback, run_experiment, tune
from trainer.__main__ import main

MARKUP = "<img src=x onerror=document.title='run'>"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
QUIET = ("background-networking", "component-update", "sync", "quic")


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if DATA_SETTING in os.environ else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = [*(f"--disable-{name}" for name in QUIET), "--no-first-run"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a page, after checking it light and dark, narrow and wide."""
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))

    def visit(path="report.html"):
        requests.clear()
        page.goto(url := Path(path).absolute().as_uri())
        for scheme, width in (("dark", 360), ("light", 1200)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert requests == [url]
        assert page.locator("img, script").count() == 0
        return page

    yield visit
    page.close()


def table_after(page, heading):
    rows = page.locator(f"xpath=(//h3[starts-with(., '{heading}')])[1]/following::table[1]//tr")
    return [row.split("\t") for row in rows.all_inner_texts()]


def train(folder="run", data="rows.csv", **settings):
    usual = {"model": "linear_classifier", "train_steps": 60}
    return run_experiment(data=data, model_dir=folder, **usual | settings)


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """A run with markup in the names of its folder, a column, a category and a class."""
    folder = tmp_path_factory.mktemp("run")
    for name, seed in (("train", 0), ("test", 1)):
        table = sales(seed, shops=("north", MARKUP)).replace({"label": {"yes": MARKUP}})
        table = table.rename(columns={"b": f"b{MARKUP}"}).assign(
            id=lambda t: "secret" + t.index.astype(str)
        )
        table.to_csv(folder / f"{name}.csv", index=False)
    data = {"data": folder / "train.csv", "eval_data": folder / "test.csv"}
    return train(folder / MARKUP, eval_every=20, key="id", **data), table


def test_a_classifiers_page_agrees_with_its_predictions(marked_up, visit):
    result, rows = marked_up
    assert main(["report", result.model_dir, "--slice_by=shop,a"]) == 0
    page = visit()
    guess = result.predict(rows.drop(columns="label"))["class_ids"].reshape(-1)
    names = [each.get_attribute("title") for each in page.locator("th[scope=row]").all()]
    guess = np.array(names)[guess]
    expected = [f"{((rows.label == a) & (guess == b)).sum():,}" for a in names for b in names]
    assert page.locator(".count").all_inner_texts() == expected

    head, *slices = table_after(page, "By shop")
    assert {each[0] for each in slices} == {"north", MARKUP}
    for each in slices:
        hits = (rows.label == guess)[rows.shop == each[0]]
        assert int(each[1]) == len(hits)
        assert float(each[head.index("accuracy")]) == pytest.approx(hits.mean(), abs=1e-4)
    _, lowest, *others = table_after(page, "By a")
    assert int(lowest[1]) == (rows.a < float(lowest[0].removeprefix("under "))).sum()
    assert sum(int(each[1]) for each in [lowest, *others]) == len(rows)

    assert page.title() == MARKUP
    assert all(text in page.inner_text("body") for text in ("ROC curve", "probabilities:0"))
    assert "secret" not in page.content()


def test_mistakes_are_named_and_no_other_file_is_overwritten(marked_up):
    folder = marked_up[0].model_dir
    for column in ("shoq", "id"):
        with pytest.raises(ConfigError, match=f"'{column}' is none"):
            report(folder, slice_by=column)
    with pytest.raises(ConfigError, match="Name runs within it"):
        report(Path(folder).parent)
    with pytest.raises(ConfigError, match="No run could be scored"):
        report(folder, eval_data="absent.csv")
    assert main(["report"]) == 2
    (mine := Path("report.html")).write_text("mine")
    with pytest.raises(ConfigError, match="--overwrite"):
        report(folder)
    assert mine.read_text() == "mine"
    report(folder, overwrite=True)
    assert report(folder).path == str(mine.absolute())


def test_a_comparison_shows_only_what_differs(visit):
    sales(0).to_csv("rows.csv", index=False)
    train("a")
    train("b", params={"learning_rate": 0.003})
    assert main(["report", "a", "b", "--output=out/both.html"]) == 0
    page = visit("out/both.html")
    head, *rows = table_after(page, "Settings that differ")
    assert head == ["setting", "a", "b"]
    assert [(row[0], row[2]) for row in rows] == [("learning_rate", "0.003")]
    assert "compare with care" not in page.inner_text("body")


def test_a_run_whose_data_has_changed_or_gone_says_so():
    sales(0).to_csv("rows.csv", index=False)
    train()
    assert report("run").notes == ()

    sales(1).to_csv("rows.csv", index=False)
    assert "data has changed" in report("run").notes[0]
    assert "Confusion" not in Path("report.html").read_text()
    sales(1).assign(a="secret").to_csv("rows.csv", index=False)
    assert report("run").notes
    assert "secret" not in Path("report.html").read_text()
    Path("rows.csv").unlink()
    assert "rows.csv" in report("run").notes[0]
    assert "serving_default" in Path("report.html").read_text()


def test_a_regressor_on_a_table_in_memory(visit):
    rows = sales(0).assign(label=lambda t: 3 * t.a + t.b**2)
    result = train(data=rows, model="linear_regression")
    assert "table in memory" in report("run").notes[0]
    report("run", eval_data=rows, slice_by="label")
    page = visit()
    errors = result.predict(rows.drop(columns="label"))["predictions"].reshape(-1) - rows.label
    rmse = float(table_after(page, "Predictions on 1,000")[1][1])
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert "Rows by residual" in page.inner_text("body")


def test_a_run_is_scored_after_its_plugin_is_edited_and_moved():
    sales(0).to_csv("rows.csv", index=False)
    source = Path(new_plugin("mine").path)
    train(model="mine", input="auto", plugins=source)
    edited = source.read_text().replace("\n    return ", "\n    assert params\n    return ")
    source.unlink()
    Path("moved.py").write_text(edited)
    command = [sys.executable, "-m", "trainer", "report", "run", "--plugins=moved.py", "--json"]
    assert json.loads(subprocess.check_output(command, env=ENVIRONMENT))["notes"] == []
    assert "as the code has changed" in Path("report.html").read_text()


def test_a_job_shows_its_decisions_and_its_served_run(visit):
    deliver(1, sales(1))
    call()
    deliver(2, shuffled(sales(2, rows=3000)))
    assert call().decision == "refused"
    deliver(2, sales(2))
    call(gate="none")
    assert report("job").notes == ()
    page = visit()
    decisions = [row[1] for row in table_after(page, "Latest decisions")[1:]]
    assert decisions == ["promoted", "refused", "promoted"]
    assert page.locator("g.refused circle").count() == 1
    assert page.locator(".matrix").count() == 1

    rollback(export_dir="serving")
    assert report("job", export_dir="serving").notes == ()
    first = json.loads(Path("job/runs/000001/run.json").read_text())
    assert f"trained on {first['spec']['rows']:,} rows" in visit().inner_text("body")


def write_a_year_of_calls(folder):
    folder.mkdir()
    (folder / "job.json").write_text(
        '{"format_version": 1, "last": null, "pending": null, "promotions": []}'
    )
    random, start = np.random.default_rng(0), datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    with (folder / "history.jsonl").open("w") as file:
        for hour in range(8760):
            time = (start + datetime.timedelta(hours=hour)).isoformat()
            entry = {"format_version": 1, "call": hour, "time": time}
            served = 0.85 + hour / 2e5
            gain = -0.3 if hour == 4000 else random.normal(0, 0.004)
            if hour % 500 > 490 or hour == 8759:
                error = f"Line 3 of {MARKUP.replace(chr(39), '')} has 'secret', which is no number."
                entry |= {"decision": "failed", "exit_code": 3, "error": error}
            elif 6000 < hour < 6200:
                entry |= {"decision": "held", "reasons": ["version 7 was rolled back"]}
            else:
                entry |= {"decision": "promoted" if gain > 0 else "refused", "gate_metric": "auc"}
                entry["scores"] = {"candidate": served + gain, "served": served}
            print(json.dumps(entry), file=file)


def test_a_year_of_hourly_calls_stays_small_and_keeps_its_worst(visit):
    write_a_year_of_calls(Path("job"))
    assert Path(report("job").path).stat().st_size < 120_000
    page = visit()
    assert "2026-06-16 16:00: 0.57<" in page.content()
    assert page.locator("svg.held rect").count() > 0
    assert "<img src=x" in page.inner_text("body")
    assert "secret" not in page.content()


def test_a_search_shows_its_trials_in_the_page_and_the_card(visit):
    sales(0).to_csv("rows.csv", index=False)
    settings = {"model": "linear_classifier", "data": "rows.csv", "train_steps": 40}
    tuned = tune(
        **settings, model_dir="search", search="learning_rate=log:1e-4:1", trials=3, metric="loss"
    )
    assert report("search").notes == ()
    head, *rows = table_after(visit(), "Trials")
    assert head == ["trial", "state", "loss", "learning_rate"]
    assert [int(row[0]) for row in rows] == [each["trial"] for each in tuned.trials]
    assert "The best of 3 trials" in tuned._repr_html_()


def test_a_card_takes_the_pages_colours_and_leaves_the_page_alone(marked_up, visit):
    card = dataclasses.replace(marked_up[0], notes=(MARKUP,))._repr_html_()
    around = "<meta charset=utf-8><body style='color: #eee'><table><td id=other class=c0>x</table>"
    style = "e => { const s = getComputedStyle(e); return [...s].map(k => s.getPropertyValue(k)) }"
    Path("bare.html").write_text(around)
    before = visit("bare.html").locator("#other").evaluate(style)
    Path("card.html").write_text(around + card)
    page = visit("card.html")
    assert page.locator("#other").evaluate(style) == before
    for text in (".et td", ".et b"):
        assert (
            page.locator(text).first.evaluate("e => getComputedStyle(e).color")
            == "rgb(238, 238, 238)"
        )
    assert page.inner_text(".et-note") == MARKUP
    assert page.locator("polyline").count() == 3


def test_a_card_needs_no_tensorflow(marked_up):
    code = (
        "import pickle, sys; print(pickle.load(sys.stdin.buffer)._repr_html_());"
        "assert 'tensorflow' not in sys.modules"
    )
    result = pickle.dumps(dataclasses.replace(marked_up[0], signature=None))
    page = subprocess.check_output([sys.executable, "-c", code], input=result, env=ENVIRONMENT)
    assert b"<polyline" in page


def test_what_is_drawn_does_not_grow_with_rows_or_classes():
    random, rows = np.random.default_rng(0), 500_000
    truth, guess = random.integers(1000, size=(2, rows))
    matrix = confusion_matrix(Predictions(MULTICLASS, truth, guess, np.ones(rows)), [])
    assert (len(matrix.names), matrix.names[-1]) == (16, "(others)")
    assert np.sum(matrix.counts) == rows

    positive = random.normal(truth % 2)
    scored = Predictions(BINARY, truth % 2, guess % 2, np.ones(rows), positive, positive)
    false, true = np.transpose(roc_points(scored))
    assert len(false) <= 400
    assert np.trapezoid(true, false) == pytest.approx(scored.value("auc"), abs=1e-3)
    assert roc_plots([Series("", roc_points(scored.take(scored.labels == 1)))]) == []
