"""What czsl_best registers."""

from pathlib import Path

from czsl_core import Registration, hookimpl, register_files


@hookimpl
def czsl_register() -> list[Registration]:
    summary = "The object picks the early cells that name the attribute."
    focus = Registration("encoder", "focus", "czsl_best.focus:Focus", summary)
    return [focus, *register_files(Path(__file__).parent)]
