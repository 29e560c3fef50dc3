"""Writes that survive a kill or a power cut: a reader sees the old content or all of the new."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from estimator_base.errors import EstimatorTrainerError
from estimator_base.failpoints import failpoint

Stored = TypeVar("Stored")


def write_atomically(path: Path, text: str) -> None:
    """Replaces a file by one rename. The caller holds the folder's lock."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.write_text(text, encoding="utf-8")
        flush_to_disk([draft])
        failpoint("storage.replace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    flush_to_disk([path.parent])


def remove_drafts(folder: Path) -> None:
    """Removes what a kill left of `write_atomically`. The caller holds the folder's lock."""
    for draft in folder.glob(".*.draft"):
        draft.unlink()


def flush_to_disk(paths: Iterable[Path]) -> None:
    """Waits until the given files and folder listings are stored."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_versioned_json(path: Path, content: dict[str, Any], version: int) -> None:
    document = {"format_version": version, **content}
    write_atomically(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n")


def read_versioned_json(
    path: Path, version: int, error: type[EstimatorTrainerError], build: Callable[..., Stored]
) -> Stored:
    """Gives `build` the fields that `write_versioned_json` wrote. Refuses a newer format."""
    try:
        content = dict(json.loads(path.read_bytes()))
        if (found := int(content.pop("format_version"))) <= version:
            return build(**content)
    except (ValueError, TypeError, KeyError) as problem:
        raise error(
            f"{path} is damaged, or was not written by estimator-trainer ({problem}). "
            "Restore it, or use another folder."
        ) from None
    raise error(
        f"{path} has format version {found}, and this release reads up to {version}. "
        "Upgrade estimator-trainer."
    )
