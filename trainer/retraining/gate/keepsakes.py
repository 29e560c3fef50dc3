"""What a job keeps of a promotion, to judge the next candidate by: rows, and the metrics' graph."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from estimator_base.errors import ConfigError
from estimator_base.files import flush_to_disk
from estimator_base.user_code import op_error_text
from export.graphs.private import MetaGraphDef
from input_fns import Spec
from trainer.metrics.evaluation_graph import EvaluationGraph
from trainer.metrics.rows import Batch, Rows

MOST_ROWS, MOST_BYTES = 20_000, 2**26
_FEATURE, _LABEL = "feature/", "label/"


@dataclasses.dataclass(frozen=True)
class Keepsakes:
    folder: Path

    def write(self, rows: Rows, graph: EvaluationGraph) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with tf.io.TFRecordWriter(str(self._rows), "GZIP") as writer:
                for batch in rows.sample(MOST_ROWS, MOST_BYTES).batches():
                    writer.write(_serialized(batch))
            if not graph.calls_python:
                self._graph.write_bytes(graph.proto.SerializeToString())
            flush_to_disk([*self.folder.iterdir(), self.folder])
        except (OSError, tf.errors.OpError) as error:
            raise ConfigError(
                f"Cannot write to {self.folder}: {op_error_text(error)} Nothing was published. "
                "Check the folder's free space and permissions, then run the same command."
            ) from error

    def rows(self, spec: Spec, labels_like: Any) -> Rows:
        try:
            return Rows(self._batches(labels_like), spec)
        except (tf.errors.OpError, ValueError) as error:
            raise ConfigError(
                f"Cannot use the kept rows in {self._rows}: {op_error_text(error)[:200]} Restore "
                "the file, or run once with --gate=none."
            ) from error

    def graph(self) -> EvaluationGraph | None:
        try:
            return EvaluationGraph(MetaGraphDef.FromString(self._graph.read_bytes()))
        except (FileNotFoundError, DecodeError):
            return None

    @property
    def _rows(self) -> Path:
        return self.folder / "rows.tfrecord.gz"

    @property
    def _graph(self) -> Path:
        return self.folder / "evaluation.meta"

    def _batches(self, labels_like: Any) -> Iterator[Batch]:
        for record in tf.compat.v1.io.tf_record_iterator(str(self._rows), "GZIP"):
            tensors = tf.compat.v1.NameAttrList.FromString(record).attr
            arrays = {key: tf.make_ndarray(each.tensor) for key, each in tensors.items()}
            features = {
                k.removeprefix(_FEATURE): v for k, v in arrays.items() if k.startswith(_FEATURE)
            }
            labels = [arrays[f"{_LABEL}{n}"] for n in range(len(arrays) - len(features))]
            yield Batch(features, tf.nest.pack_sequence_as(labels_like, labels or [None]))


def _serialized(batch: Batch) -> bytes:
    labels = [] if batch.labels is None else tf.nest.flatten(batch.labels)
    arrays = {_FEATURE + name: each for name, each in batch.features.items()}
    arrays |= {f"{_LABEL}{index}": each for index, each in enumerate(labels)}
    tensors = {k: tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(v)) for k, v in arrays.items()}
    return bytes(tf.compat.v1.NameAttrList(attr=tensors).SerializeToString())
