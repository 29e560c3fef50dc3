"""The verbs of `python -m export`. Each imports TensorFlow only once it is called."""
