"""The core's own parts, registered as any plugin's are."""

from collections.abc import Iterator

from czsl_core.hooks import Registration, hookimpl


@hookimpl
def czsl_register() -> Iterator[Registration]:
    from czsl_core.data.plugin import FORMATS
    yield from FORMATS
