"""The served model: it follows the highest version in a folder, as Serving does by default."""

import contextlib
import gc
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tensorflow_serving.apis import get_model_status_pb2

from estimator_base.errors import ExportError
from estimator_base.progress import notify
from estimator_base.storage.folder import Storage
from export.server.servable import Servable
from export.serving_rules.refusals import BadRequest
from export.store import ExportStore, SavedModelDir

_SECONDS_BETWEEN_LOOKS = 0.5
_ENDED_VERSIONS_LISTED = 20
_NOT_FOUND = "NOT_FOUND"


class Model:
    def __init__(self, name: str, folder: Path, tags: Sequence[str]) -> None:
        """`folder` holds versions, or is itself the only one."""
        self.name, self._folder, self._tags = name, folder, tags
        self._served: Servable | None = None
        # Each version's state and error. It is replaced, never changed, as other threads read it.
        self._states: dict[int, tuple[str, str]] = {}
        self._broken: object = None

    def find(self, name: str, version: int | None, label: str | None = None) -> Servable:
        served = self._served
        if served and name == self.name and version in (None, served.number) and label is None:
            return served
        if not name:
            raise BadRequest(("Missing model name in request.", f"Ask for {self.name}."))
        if label is not None:
            raise BadRequest(
                (f"Unrecognized servable version label: {label:.80}.", "Leave it out.")
            )
        wanted = f"Latest({name:.80})" if version is None else f"Specific({name:.80}, {version})"
        raise BadRequest(
            (f"Servable not found for request: {wanted}.", self._offer), status=_NOT_FOUND
        )

    def status(self, name: str, version: int | None) -> Any:
        if not name:
            self.find(name, version)
        reply = get_model_status_pb2.GetModelStatusResponse()
        for number, (state, error) in sorted(self._states.items(), reverse=True):
            if name == self.name and version in (None, number):
                status = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
                reply.model_version_status.add(version=number, state=state, status=status)
        if not reply.model_version_status:
            what = "any versions" if version is None else f"version {version}"
            raise BadRequest(
                (f"Could not find {what} of model {name:.80}.", self._offer), status=_NOT_FOUND
            )
        return reply

    def catch_up(self) -> None:
        """Raises ExportError for a broken highest version, once for each state of its files."""
        versions = self._versions()
        if self._served and not versions:
            self._swap(None)
        newest = max(versions, default=None)
        if newest is None or (self._served and self._served.number == newest):
            return
        files = _stamps(versions[newest])
        try:
            if (newest, files) != self._broken:
                self._note(newest, "LOADING")
                self._swap(Servable(versions[newest], newest, self._tags))
        except Exception as error:  # Whatever a half-copied model raises must not end the watch.
            self._broken = newest, files
            self._note(newest, "END", str(error))
            raise ExportError(f"Version {newest} does not load. {error}") from error
        finally:
            if self._served and self._served.number not in versions:
                self._swap(None)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        done = threading.Event()

        def follow() -> None:
            while not done.wait(_SECONDS_BETWEEN_LOOKS):
                try:
                    self.catch_up()
                except ExportError as error:
                    notify(f"error: {error} {self._offer}")
                except OSError:  # A folder that cannot be read just now has not been emptied.
                    continue

        thread = threading.Thread(target=follow)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    @property
    def _offer(self) -> str:
        served = self._served
        return f"Version {served.number} of {self.name} is served." if served else "None is served."

    def _versions(self) -> dict[int, Path]:
        if SavedModelDir(Storage(self._folder)).has_graph:
            name = self._folder.name
            return {int(name) if re.fullmatch(r"\d{1,18}", name) else 1: self._folder}
        versions = ExportStore(Storage(self._folder)).versions()
        return {version.number: version.path for version in versions if version.number < 2**63}

    def _swap(self, new: Servable | None) -> None:
        old, self._served = self._served and self._served.number, new
        if isinstance(old, int):
            self._note(old, "END")
        if new:
            self._note(new.number, "AVAILABLE")
        notify(self._offer)
        gc.collect()  # A graph is full of cycles.

    def _note(self, number: int, state: str, error: str = "") -> None:
        others = [(key, value) for key, value in self._states.items() if key != number]
        ended = [key for key, (each, _) in others if each == "END"][:-_ENDED_VERSIONS_LISTED]
        self._states = {k: v for k, v in others if k not in ended} | {number: (state, error)}


def _stamps(version: Path) -> list[tuple[Path, int, int]]:
    statuses = ((file, file.stat()) for file in sorted(version.rglob("*")) if file.exists())
    return [(file, status.st_size, status.st_mtime_ns) for file, status in statuses]
