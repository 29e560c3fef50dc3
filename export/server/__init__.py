"""A local server with the REST and gRPC APIs of TensorFlow Serving."""
