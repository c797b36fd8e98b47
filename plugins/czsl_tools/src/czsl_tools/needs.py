"""Errors that name a missing package, for the few tools that need more than the core."""

from collections.abc import Iterator
from contextlib import contextmanager

from czsl_core import UserError, list_parts


@contextmanager
def needing(package: str, purpose: str) -> Iterator[None]:
    """Turn a failure to import `package` within the block into a `UserError` that names it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise _missing(package, purpose) from error


def require_deployment(purpose: str) -> None:
    """Raise `UserError` unless a package is installed that can predict."""
    if not list_parts("deployment"):
        raise _missing("czsl_deploy", purpose)


def _missing(package: str, purpose: str) -> UserError:
    return UserError(
        f"{purpose} needs {package}, which is not installed. Install the czsl bundle, or in a "
        f"clone of czsl: pip install ./plugins/{package}"
    )
