"""What this package offers. Every czsl command imports this file, so keep torch out of it."""

from pathlib import Path

from czsl_core import Registration, hookimpl, register_files

CZSL_API = 1


@hookimpl
def czsl_register() -> list[Registration]:
    return [
        Registration(
            kind="composer",
            name="gated",
            target="czsl_example.composer:Gated",
            summary="A learnt gate on the attribute.",
        ),
        *register_files(Path(__file__).parent),
    ]
