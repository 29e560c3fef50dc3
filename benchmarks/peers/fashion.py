"""Fashion-MNIST, and the settings that every side trains with."""

import gzip
from pathlib import Path

import numpy as np

BATCH_SIZE, STEPS_AN_EPOCH = 100, 600
EPOCHS = {"softmax": 10, "mlp": 5, "cnn": 2}
LEARNING_RATES = {"softmax": 0.002, "mlp": 0.002, "cnn": 0.003}


def load(folder, part):
    def read(name, offset):
        return np.frombuffer(
            gzip.decompress(Path(folder, name).read_bytes()), "uint8", offset=offset
        )

    images = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784) / np.float32(255)
    return images, read(f"{part}-labels-idx1-ubyte.gz", 8).astype("int64")
