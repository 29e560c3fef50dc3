"""Saved graphs as other programs write them."""

import contextlib
from pathlib import Path

import tensorflow as tf

from tests.support import v1


@contextlib.contextmanager
def graph_session():
    with (
        tf.Graph().as_default(),
        v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session,
    ):
        yield session


def placeholder(shape=(None, 2), dtype=tf.float32, name="x"):
    return v1.placeholder(dtype, shape, name)


def save(
    session,
    inputs,
    outputs,
    folder="model/1",
    name="serving_default",
    method="predict",
    tags=("serve",),
    **more,
):
    def infos(tensors):
        build = v1.saved_model.build_tensor_info
        return {key: t if isinstance(t, v1.TensorInfo) else build(t) for key, t in tensors.items()}

    session.run(v1.global_variables_initializer())
    signature = v1.saved_model.build_signature_def(
        infos(inputs), infos(outputs), f"tensorflow/serving/{method}"
    )
    builder = v1.saved_model.Builder(folder)
    builder.add_meta_graph_and_variables(session, list(tags), {name: signature}, **more)
    builder.save()
    return folder


def doubler(**options):
    with graph_session() as session:
        x = placeholder()
        return save(session, {"x": x}, {"y": x * tf.Variable(2.0, name="w")}, **options)


def word_ids(as_asset=True, is_filled=True):
    Path("words.txt").write_text("cat\ndog\n")
    with graph_session() as session:
        word = placeholder([None], tf.string, "word")
        file = tf.lookup.TextFileInitializer(
            str(Path("words.txt").resolve()), tf.string, -2, tf.int64, -1
        )
        ids = tf.lookup.StaticHashTable(file, -1).lookup(word)
        assets = v1.get_collection("asset_filepaths") if as_asset else None
        main_op = v1.tables_initializer() if is_filled else None
        return save(session, {"word": word}, {"id": ids}, assets_collection=assets, main_op=main_op)
