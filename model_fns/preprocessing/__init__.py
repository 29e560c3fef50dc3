"""The one transform from raw features to what a model learns from, in training and in serving."""
