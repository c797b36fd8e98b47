"""Inter-process file locks. They are skipped on file systems that have none."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from czsl_core.common.errors import UserError

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[None]:
    """Hold the lock `path`. Without `wait`, raise `filelock.Timeout` if another process has it."""
    with ExitStack() as stack:
        try:
            # filelock's own fallback is a marker file, which a killed job would leave for ever.
            stack.enter_context(FileLock(path, blocking=wait, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
        yield


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Make a folder and lock it. Raise `UserError` if another process has locked it."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / ".lock", wait=False))
        except Timeout as error:
            raise UserError(f"Another czsl is writing to {folder} now.") from error
        except OSError as error:
            raise UserError(f"Cannot make the folder {folder}: {error.strerror}.") from error
        yield
