"""What czsl_cot registers."""

from pathlib import Path

from czsl_core import Registration, hookimpl, register_files

CZSL_SHIPPED = True

_PARTS = (
    ("encoder", "cot-experts", "experts:Experts", "Objects from the top, attributes from below."),
    ("composer", "cot-linear", "linear:Linear", "One linear layer over both primitives."),
    ("augmenter", "maa", "maa:Maa", "Blends a photo with a rarer attribute of its object."),
    ("section", "attention-maps", "sections:AttentionMaps", "Spatial attention over photos."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    parts = [
        Registration(kind, name, f"czsl_cot.{target}", summary)
        for kind, name, target, summary in _PARTS
    ]
    return [*parts, *register_files(Path(__file__).parent)]
