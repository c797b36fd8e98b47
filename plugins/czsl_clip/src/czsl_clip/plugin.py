"""What this package registers."""

from collections.abc import Iterator
from pathlib import Path

from czsl_core import TEXT_TOWER, Registration, hookimpl, register_files

_BACKBONES = (
    ("clip-vitl14", "ViTL14", "OpenAI's CLIP ViT-L/14, the backbone of DeFA's results."),
    ("clip-vitb16", "ViTB16", "OpenAI's CLIP ViT-B/16."),
    ("clip-vitb32", "ViTB32", "OpenAI's CLIP ViT-B/32, the quickest of the three."),
)


@hookimpl
def czsl_register() -> Iterator[Registration]:
    for name, cls, summary in _BACKBONES:
        target = f"czsl_clip.backbone:{cls}"
        yield Registration("backbone", name, target, summary, traits=(TEXT_TOWER,))
    yield Registration(
        "backbone",
        "open-clip",
        "czsl_clip.backbone:OpenClip",
        "An open_clip model: ARCHITECTURE/TAG, a hub repository or a local folder.",
        argument="model",
        traits=(TEXT_TOWER,),
    )
    yield Registration(
        "labels",
        "soft-prompt",
        "czsl_clip.soft_prompt:SoftPrompt",
        "One learnable vector per attribute and object, through the frozen text tower.",
    )
    yield Registration(
        "labels",
        "text-prompt",
        "czsl_clip.text_prompt:TextPrompt",
        "The names as they are written, through the frozen text tower. Nothing is trained.",
    )
    yield Registration(
        "words",
        "clip",
        "czsl_clip.words:ClipWords",
        "Names encoded by the backbone's text tower, or by that of an open_clip model.",
        argument="model",
    )
    yield from register_files(Path(__file__).parent)
