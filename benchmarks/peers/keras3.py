"""Keras 3 on the backend in KERAS_BACKEND: MODEL DATA FOLDER STEPS_PER_EXECUTION."""

import json
import sys
import time

import keras
import numpy as np
from keras import layers

from benchmarks.peers.fashion import BATCH_SIZE, EPOCHS, LEARNING_RATES, load

name, data, folder, steps_per_execution = sys.argv[1:]
hidden = []
if name == "cnn":
    hidden.append(layers.Reshape([28, 28, 1]))
    for filters in (16, 32):
        hidden += [layers.Conv2D(filters, 3, padding="same", activation="relu"), layers.MaxPool2D()]
    hidden += [layers.Flatten(), layers.Dense(128, "relu"), layers.Dropout(0.25)]
if name == "mlp":
    hidden += [layers.Dense(256, "relu"), layers.Dense(128, "relu")]
model = keras.Sequential([keras.Input([784]), *hidden, layers.Dense(10)])
model.compile(
    keras.optimizers.Adam(LEARNING_RATES[name]),
    keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    steps_per_execution=int(steps_per_execution),
)

images, labels = load(data, "train")
ends = []
clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
model.fit(images, labels, BATCH_SIZE, epochs=EPOCHS[name], callbacks=[clock], verbose=0)

images, labels = load(data, "t10k")
accuracy = np.mean(model.predict(images, batch_size=1000, verbose=0).argmax(axis=1) == labels)
model.save(f"{folder}/model.keras")
print(
    json.dumps({"metrics": {"accuracy": float(accuracy)}, "epoch_seconds": np.diff(ends).tolist()})
)
