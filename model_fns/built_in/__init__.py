"""The models that we ship. Importing this package registers them."""

from model_fns.built_in import (  # noqa: F401
    canned_classifier,
    image_classifier,
    linear_models,
    mnist,
    seq2seq,
    text_classifier,
    wide_deep,
)
