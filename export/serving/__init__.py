"""TensorFlow Serving's rules, and a local server with its REST and gRPC APIs."""
