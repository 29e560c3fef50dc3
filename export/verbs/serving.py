"""The verb `serve`."""

import dataclasses
from collections.abc import Sequence

from estimator_base.cli.settings import (
    CommandResult,
    setting,
    takes_keywords_of,
    text,
    whole_number,
)
from estimator_base.errors import ExportError, require_extra
from estimator_base.progress import notify
from estimator_base.storage.folder import Storage, absolute_path
from estimator_base.tf_logging import tensorflow_logging
from export.store import ExportStore, SavedModelDir
from export.verbs.settings import ModelSettings, source_tags

_port = whole_number(0, 65535)


@dataclasses.dataclass(frozen=True)
class ServeSettings(ModelSettings):
    _: dataclasses.KW_ONLY
    model_name: str = setting("default", text, "Server", "The name that clients ask for.", "NAME")
    rest_api_port: int = setting(8501, _port, "Server", "The REST port; 0 picks a free one.", "N")
    port: int = setting(8500, _port, "Server", "The gRPC port; 0 picks a free one.", "N")
    host: str = setting("127.0.0.1", text, "Server", "The address to listen at.", "ADDRESS")
    tags: str | Sequence[str] = source_tags()


@dataclasses.dataclass(frozen=True)
class Stopped(CommandResult):
    model_name: str

    def __str__(self) -> str:
        return f"Stopped serving {self.model_name}."


@takes_keywords_of(ServeSettings)
def serve(settings: ServeSettings) -> Stopped:
    """Serve the newest version over TensorFlow Serving's REST and gRPC APIs, until stopped."""
    require_extra("serve", "serve", "starlette", "uvicorn")
    folder = absolute_path(settings.path)
    if not folder.is_dir():
        raise ExportError(f"There is no folder {folder}. Give the one that holds the versions.")
    if not ExportStore(Storage(folder)).versions() and (folder / "export").is_dir():
        folder /= "export"
    if SavedModelDir(Storage(folder)).has_graph:
        notify(
            f"TensorFlow Serving itself would need a folder of versions, such as {folder.parent}."
        )
    elif not ExportStore(Storage(folder)).versions():
        notify(f"Waiting for a version to appear in {folder}.")
    with tensorflow_logging(settings.verbosity):
        from export.server.listening import listen
        from export.server.model import Model

        model = Model(settings.model_name, folder, settings.tags)
        model.catch_up()
        listen(model, settings.host, settings.rest_api_port, settings.port)
    return Stopped(settings.model_name)
