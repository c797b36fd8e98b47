"""What czsl_vision registers."""

from czsl_core import CONVOLUTIONAL, Registration, hookimpl

_TIMM = "czsl_vision.timm_backbone:TimmBackbone"
_HF = "czsl_vision.hf_backbone:HfBackbone"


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
        )

    def family(name: str, target: str, summary: str) -> Registration:
        return Registration("backbone", name, target, summary, argument="name")

    return [
        named("resnet18", _TIMM, "timm/resnet18.a1_in1k", "ResNet-18, ImageNet", CONVOLUTIONAL),
        named("resnet50", _TIMM, "timm/resnet50.a1_in1k", "ResNet-50, ImageNet", CONVOLUTIONAL),
        named("vit-b16", _HF, "google/vit-base-patch16-224", "ViT-B/16, ImageNet"),
        named("dinov2-s", _HF, "facebook/dinov2-small", "DINOv2 ViT-S/14"),
        family("timm", _TIMM, "A timm model, by name or local folder."),
        family("hf", _HF, "A transformers vision model, by hub name or local folder."),
    ]
