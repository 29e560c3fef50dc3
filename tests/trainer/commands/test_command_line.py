import inspect
import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

from export.__main__ import main as export_main
from tests.support import ROOT, process_environment, python, saved_steps, weights
from trainer import ConfigError, run_experiment
from trainer.__main__ import main

SOFTMAX = ["--model=mnist_softmax", "--train_steps=5"]


@pytest.mark.parametrize("program", ["trainer", "export"])
def test_help_does_not_import_tensorflow(program):
    done = python("-X", "importtime", "-m", program, "--help")
    assert "Verbs:" in done.stdout
    assert not re.search(r"\| +tensorflow$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("program", "verb", "page"),
    [(main, verb, "flags") for verb in ("run", "evaluate", "export", "list")]
    + [(main, "retrain", "retraining"), (main, "rollback", "retraining"), (main, "tune", "tuning")]
    + [(main, "report", "reports"), (export_main, "serve", "serving")]
    + [(export_main, verb, "toolkit") for verb in ("show", "check", "predict", "convert")],
)
def test_every_flag_is_in_the_manual(program, verb, page, capsys):
    assert program([verb, "--help"]) == 0
    manual = "".join((ROOT / f"docs/{name}.md").read_text() for name in (page, "flags"))
    for flag in re.findall(r"^  (--\w+)", capsys.readouterr().out, re.MULTILINE):
        assert f"`{flag}" in manual


def test_every_flag_is_a_keyword_with_the_same_help(capsys):
    main(["run", "--help"])
    page = " ".join(capsys.readouterr().out.split())
    for name in inspect.signature(run_experiment).parameters:
        help = re.search(rf"^    {name}: (.*)", run_experiment.__doc__, re.MULTILINE)[1]
        assert re.search(rf"--{name}\S* {re.escape(help)}", page)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=mnist_sofmax"], "Did you mean 'mnist_softmax'"),
        ([*SOFTMAX, "--input=mnst"], "Did you mean 'mnist'"),
        ([*SOFTMAX, "--batchsize=3"], "Did you mean '--batch_size'"),
        ([*SOFTMAX, "--params=learning_rat=1"], "Did you mean 'learning_rate'"),
        ([*SOFTMAX, "--params=learning_rate=fast"], "must be a number"),
        ([*SOFTMAX, "--params=learning_rate"], "name=value pairs"),
        ([*SOFTMAX, "--params=batch_size=3"], "its own flag"),
        ([*SOFTMAX, "--batch_size=many"], "--batch_size must be a whole number"),
        ([*SOFTMAX, "--batch_size=0"], "from 1 up"),
        ([*SOFTMAX, "--epochs=2"], "Give one"),
        ([*SOFTMAX, "--model_dir=run[1]"], "reads as a pattern"),
        ([*SOFTMAX, "--export_dir=out*"], "reads as a pattern"),
        ([*SOFTMAX, "--export_dir=ram://out"], "is a URL"),
        ([*SOFTMAX, f"--model_dir={__file__}/run"], "is a file"),
        ([*SOFTMAX, "--flagfile=absent"], "absent"),
        ([*SOFTMAX, "stray"], "Unexpected argument 'stray'"),
        (["--seed=1"], "Name a model"),
        (["evalute"], "Did you mean 'evaluate'"),
        (["evaluate"], "--model_dir"),
        (["evaluate", "--model_dir=absent"], "no checkpoint"),
        (["export", "--model_dir=absent"], "no checkpoint"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, message, capsys):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert (out, err.count("\n"), os.listdir()) == ("", 1, [])


def test_an_unknown_keyword_suggests_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean 'train_steps'"):
        run_experiment(model="mnist_softmax", trainsteps=3)


def test_json_is_all_of_stdout_even_when_a_plugin_prints(capsys):
    Path("chatty.py").write_text("print('hello')")
    Path("flags.txt").write_text("\n".join([*SOFTMAX, "--plugins=chatty.py"]))
    assert main(["--flagfile=flags.txt", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["global_step"] == 5
    assert Path(result["saved_model"]).parent == Path(result["model_dir"], "export")


def test_a_plugins_error_shows_its_own_frames_only():
    source = (ROOT / "examples/line.py").read_text().replace('features["x"]', 'features["z"]')
    Path("mine.py").write_text(source)
    done = python("-m", "trainer", "--plugins=mine.py", "--model=line", check=False)
    assert done.returncode == 4
    assert "KeyError: 'z'" in done.stderr
    assert re.findall(r'File ".*/(.*)"', done.stderr) == ["mine.py"]


def test_a_plugins_own_flags_keep_their_defaults():
    Path("old.py").write_text(
        "import tensorflow as tf\n"
        "from tests.support import points\n"
        "tf.compat.v1.flags.DEFINE_integer('batch_size', 7, '')\n"
        "def input_fn(mode):\n"
        "    return points(mode, {'batch_size': tf.compat.v1.flags.FLAGS.batch_size})\n"
    )
    flags = ["--model=tests.support:line", "--input=old.py:input_fn", "--epochs=1", "--json"]
    assert json.loads(python("-m", "trainer", *flags).stdout)["global_step"] == 36


def test_verbosity_shows_tensorflows_own_messages():
    assert "Calling model_fn" in python("-m", "trainer", *SOFTMAX, "--verbosity=info").stderr


def test_a_terminal_gets_a_bar_with_loss_speed_and_time_left():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command = [sys.executable, "-m", "trainer", "--model=mnist_softmax", "--train_steps=8000"]
    subprocess.run(command, stderr=terminal, env=process_environment(), check=True, timeout=300)
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    assert re.search(r"train: +\d+%\|.*<\d\d:\d\d, +[\d.]+ steps/s, loss \d", shown)


def test_sigterm_saves_and_the_same_command_ends_with_the_same_weights():
    settings = {"model": "mnist_softmax", "checkpoint_every": 1000}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    command = [sys.executable, "-m", "trainer", *flags, "--train_steps=1e9", "--model_dir=run"]
    with subprocess.Popen(command, env=process_environment()) as process:
        while not saved_steps("run") and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 75
    last = saved_steps("run")[-1] + 10
    for folder in ("run", "unbroken"):
        run_experiment(**settings, train_steps=last, model_dir=folder)
    assert weights("run") == weights("unbroken")
