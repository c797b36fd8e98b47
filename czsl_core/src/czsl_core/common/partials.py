"""The temporary names of unfinished writes, and removing those that a killed process left."""

import os
import platform
import re
import shutil
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import xxhash

PARTIAL_SUFFIX = ".partial"

_NAME = re.compile(r"\.((?P<machine>[0-9a-f]{8})-(?P<process>[0-9]{1,9})-)?[0-9a-f]{32}\.partial")
_DAY = 24 * 3600


def partial_in(folder: Path) -> Path:
    """Return an unused temporary path in `folder`, whose name says which process writes it."""
    return folder / f".{_machine()}-{os.getpid()}-{uuid.uuid4().hex}{PARTIAL_SUFFIX}"


def remove_abandoned(folder: Path) -> None:
    """Remove the temporary files and folders in `folder` whose writer is gone.

    A process on another machine cannot be looked up, so it counts as gone if it has written
    nothing for a day.
    """
    try:
        names = os.listdir(folder)  # noqa: PTH208  A Path for each of a million files is slow.
    except OSError:
        return
    for match in filter(None, map(_NAME.fullmatch, names)):
        path = folder / match.string
        with suppress(OSError):
            if match["machine"] == _machine():
                is_abandoned = not psutil.pid_exists(int(match["process"]))
            else:
                is_abandoned = time.time() - path.lstat().st_mtime > _DAY
            if is_abandoned and path.is_dir():
                shutil.rmtree(path)
            elif is_abandoned:
                path.unlink()


@cache
def _machine() -> str:
    """Return a tag for the processes whose ids this one can look up. A container has its own."""
    namespace = ""
    with suppress(OSError):
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return xxhash.xxh32_hexdigest(os.fsencode(platform.node() + namespace))
