"""What czsl_defa registers."""

from pathlib import Path

from czsl_core import Registration, hookimpl, register_files

CZSL_SHIPPED = True

_PARTS = (
    ("encoder", "defa-mlp", "projectors:MlpProjectors", "Three two-layer MLPs."),
    ("encoder", "defa-attention", "projectors:AttentionProjectors", "Three attention blocks."),
    ("composer", "defa-fusion", "fusion:Fusion", "A residual MLP, with its two losses."),
    ("loss", "disentangle", "losses:Disentangle", "Keeps each primitive from the other's label."),
    ("loss", "reconstruct", "losses:Reconstruct", "Pulls composed and direct features together."),
    ("augmenter", "cartesian", "cartesian:Cartesian", "A batch's attributes × its objects."),
    ("debiaser", "frequency", "frequency:Frequency", "Weights rare pairs and primitives up."),
    ("section", "synthesis", "sections:Synthesis", "t-SNE of real and synthesised features."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    parts = [
        Registration(kind, name, f"czsl_defa.{target}", summary)
        for kind, name, target, summary in _PARTS
    ]
    return [*parts, *register_files(Path(__file__).parent)]
