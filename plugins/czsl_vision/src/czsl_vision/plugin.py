"""What czsl_vision registers."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path

from czsl_core import CONVOLUTIONAL, Registration, hookimpl, local_model

CZSL_SHIPPED = True

_TIMM = "czsl_vision.timm_backbone:TimmBackbone"
_HF = "czsl_vision.hf_backbone:HfBackbone"
_Locate = Callable[[str, Path], Path | None]


def timm_folder(name: str, beside: Path = Path()) -> Path | None:
    """Return the folder that a name means. One of timm's own names never means a folder."""
    path = local_model(name, beside)
    is_written_as_path = Path(name).name != name or name.startswith(".")
    if path is None or is_written_as_path:
        return path
    import timm

    if not timm.is_model(name):
        return path
    _warn_of_folder(name)
    return None


@cache
def _warn_of_folder(name: str) -> None:
    logging.getLogger(__name__).warning(
        f"timm:{name} is timm's published model. For the folder of that name, write timm:./{name}."
    )


@hookimpl
def czsl_register() -> list[Registration]:
    def named(name: str, target: str, model: str, summary: str, *traits: str) -> Registration:
        return Registration(
            "backbone",
            name,
            target,
            f"{summary} ({model}).",
            defaults={"name": model},
            traits=traits,
            default_rank=int(name == "resnet18"),
        )

    def family(name: str, target: str, summary: str, locate: _Locate) -> Registration:
        return Registration("backbone", name, target, summary, argument="name", locate=locate)

    return [
        named("resnet18", _TIMM, "timm/resnet18.a1_in1k", "ResNet-18, ImageNet", CONVOLUTIONAL),
        named("resnet50", _TIMM, "timm/resnet50.a1_in1k", "ResNet-50, ImageNet", CONVOLUTIONAL),
        named("vit-b16", _HF, "google/vit-base-patch16-224", "ViT-B/16, ImageNet"),
        named("dinov2-s", _HF, "facebook/dinov2-small", "DINOv2 ViT-S/14"),
        family("timm", _TIMM, "A timm model, by name or local folder.", timm_folder),
        family("hf", _HF, "A transformers vision model, by hub name or local folder.", local_model),
    ]
