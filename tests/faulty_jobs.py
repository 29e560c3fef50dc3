"""The small jobs that faults are done to, and what must come out of them."""

import dataclasses
import json
import os
from pathlib import Path

from tests.processes import Trainer
from tests.support import versions_in, weights
from tests.tables import people

SCHEDULE = ("--train_steps=60", "--checkpoint_every=10", "--eval_every=30", "--keep_checkpoints=2")
BUILT_IN = ("--model=wide_deep", "--data=people.csv", "--params=dropout=0.3")
LINE = ("--model=tests.support:line", "--input=tests.support:points")
PLUGINS = """
import tensorflow as tf
from tests.support import line, plane, regress, v1

def own_saver(features, labels, mode):
    spec = line(features, labels, mode, {})
    return spec._replace(scaffold=v1.train.Scaffold(saver=v1.train.Saver(max_to_keep=1)))

def spoiled(features, labels, mode):
    spoiler = tf.sqrt(tf.cast(33 - v1.train.get_global_step(), tf.float32))
    return regress(plane(features["x"]) + 0 * spoiler, labels, mode)

def parse(records):
    kinds = {"x": tf.io.FixedLenFeature([3], "float32"), "y": tf.io.FixedLenFeature([], "float32")}
    parsed = tf.io.parse_example(records, kinds)
    return {"x": parsed["x"]}, parsed["y"]

def records(mode, params):
    return tf.data.TFRecordDataset(list(params["data"])).batch(params["batch_size"]).map(parse)
"""
OWN_READER = ("--model=tests.support:line", "--input=mine.py:records")


@dataclasses.dataclass(frozen=True)
class Job:
    verb: str
    model_dir: Path = Path("job")
    export_dir: Path = Path("serving")

    @property
    def run_folder(self):
        return self.model_dir / {"retrain": "runs/000001"}.get(self.verb, "")

    def start(self, *flags, fault=None):
        folders = (f"--model_dir={self.model_dir}", f"--export_dir={self.export_dir}")
        more = {"retrain": ["--settle_seconds=0"]}.get(self.verb, [])
        return Trainer(self.verb, *folders, *more, *SCHEDULE, *flags, fault=fault)

    def call(self, *flags, code=0, fault=None):
        return self.start(*flags, fault=fault).ends_with(code)

    def outcome(self):
        """Everything that must not depend on what befell the job."""
        record = json.loads((self.run_folder / "run.json").read_text())
        return {
            "weights": weights(self.run_folder),
            "exports": [weights(each / "variables/variables") for each in self.versions()],
            "history": record["history"],
            "files": sorted(
                name
                for name in os.listdir(self.run_folder)
                if not name.startswith("events.") and name not in (".lock", "damaged")
            ),
            "debris": self.debris(),
        }

    def versions(self):
        return versions_in(self.export_dir)

    def debris(self):
        patterns = (".staging*", "*.draft", "*_temp*", "*.tmp*", "*.tempstate*")
        folders = (self.model_dir, self.export_dir)
        found = [path for folder in folders for each in patterns for path in folder.rglob(each)]
        return found + list(Path("tmp").iterdir())


def write_inputs():
    people().to_csv("people.csv", index=False)
    Path("mine.py").write_text(PLUGINS)
