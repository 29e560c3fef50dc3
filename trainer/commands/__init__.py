"""The commands of `python -m trainer`. Each imports TensorFlow only once it is called."""
