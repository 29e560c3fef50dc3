import re
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from tests.jobs import deliver, flags, history, sales
from tests.support import ROOT, process_environment


def test_each_schedulers_example_runs_the_job(tmp_path):
    page = (ROOT / "docs/retraining.md").read_text().replace("/srv/census", str(tmp_path))
    blocks = dict(re.findall(r"```(text|ini|yaml)\n(.*?)```", page, re.DOTALL))
    job = yaml.safe_load(blocks["yaml"])["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    commands = [
        blocks["text"].split(maxsplit=5)[5],
        re.search("ExecStart=(.*)", blocks["ini"])[1],
        shlex.join(job["containers"][0]["command"]),
    ]
    Path(".venv").symlink_to(sys.prefix)
    Path("census.flags").write_text("\n".join(flags()[1:]))
    deliver(1, sales(1))
    env = process_environment() | {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin"}
    for command in commands:
        subprocess.run(command, shell=True, check=True, env=env)
    assert [each["decision"] for each in history()] == ["promoted", "unchanged", "unchanged"]
