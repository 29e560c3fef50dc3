import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from estimator_base.tf_logging import tensorflow_logging

with tensorflow_logging("error"):
    from export.registry import RECEIVERS
    from input_fns.registry import INPUTS
    from model_fns.registry import MODELS

gc.freeze()  # Or each full collection would walk all of TensorFlow.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DATA_SETTING = "ESTIMATOR_TRAINER_TEST_DATA"


@pytest.fixture(autouse=True)
def _own_folder_and_registries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for registry in (MODELS, INPUTS, RECEIVERS):
        monkeypatch.setattr(registry, "_plugins", registry.all())
    modules = set(sys.modules)
    yield
    for name in sys.modules.keys() - modules:
        file = vars(sys.modules[name]).get("__file__") or ""
        if file.startswith(str(tmp_path)) or f"{os.sep}examples{os.sep}" in file:
            del sys.modules[name]


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party data sets and models, which the repository does not hold."""
    if DATA_SETTING not in os.environ:
        pytest.skip(f"{DATA_SETTING} does not name a folder of real data")
    return Path(os.environ[DATA_SETTING])


@pytest.fixture(scope="session")
def fashion_mnist():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if DATA_SETTING not in os.environ and not folder.exists():
        pytest.skip("Debian's package dataset-fashion-mnist is not installed")
    return folder
