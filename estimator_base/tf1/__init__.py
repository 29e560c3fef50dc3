"""What `--tf1` does: gives TensorFlow 1 source its API, its behaviour and part of tf.contrib."""
