"""The file that a report goes to."""

import os
from pathlib import Path

from estimator_base.errors import ConfigError
from estimator_base.files import write_atomically
from estimator_base.folders import taking_turns
from trainer.reports.settings import ReportConfig

# Every report begins so, followed by the version of its layout.
OPENING = "<!doctype html>\n<!-- estimator-trainer report, format version "
FORMAT_VERSION = 1


def checked_output(config: ReportConfig) -> Path:
    path = Path(os.path.realpath(os.path.expanduser(config.output)))
    try:
        if "://" in str(config.output) or (path.exists() and not path.is_file()):
            raise ConfigError(f"--output={config.output} is not a file. Name one: report.html.")
        if path.exists() and not config.overwrite:
            with path.open("rb") as file:
                if file.read(len(OPENING)) != OPENING.encode():
                    raise ConfigError(
                        f"{path} exists, and is not a report. Give another --output, or add "
                        "--overwrite."
                    )
    except OSError as error:
        raise _cannot_write(path, error) from None
    return path


def write_page(page: str, config: ReportConfig) -> Path:
    path = checked_output(config)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with taking_turns(path.parent):
            write_atomically(path, f"{OPENING}{FORMAT_VERSION} -->\n{page}")
    except OSError as error:
        raise _cannot_write(path, error) from None
    return path


def _cannot_write(path: Path, error: OSError) -> ConfigError:
    return ConfigError(f"Cannot write {path}: {error.strerror}. Give another --output.")
