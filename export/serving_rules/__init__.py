"""What TensorFlow Serving asks of a model and of a request."""
