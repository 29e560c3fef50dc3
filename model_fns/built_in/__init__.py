"""The models that we ship. Importing this package registers them."""

from model_fns.built_in import mnist_cnn, mnist_mlp, mnist_softmax

__all__ = ["mnist_cnn", "mnist_mlp", "mnist_softmax"]
