"""Gives current TensorFlow its `tf.estimator` back."""
