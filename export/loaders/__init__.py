"""Every kind of saved graph, from TensorFlow 0.12 on, read into one form."""
