"""What czsl_baselines registers."""

from pathlib import Path

from czsl_core import Registration, hookimpl, register_files

_PARTS = (
    ("labels", "classifiers", "classifiers:Classifiers", "A free vector per attribute and object."),
    ("labels", "operators", "operators:Operators", "Attributes are matrices that act on objects."),
    ("labels", "graph", "graph:Graph", "Convolutions over all labels, held-out pairs included."),
    ("encoder", "troika", "troika:Troika", "Adapters in the backbone, and three branches."),
    ("scorer", "product", "product:Product", "The pair's logit plus p(attribute) · p(object)."),
    ("loss", "triplet", "triplet:Triplet", "The true label must beat each other by a margin."),
    ("loss", "operator-rules", "operator_rules:OperatorRules", "Regularises `operators`."),
    ("augmenter", "mixup", "mixup:Mixup", "Blends two photos' pixels."),
    ("augmenter", "cutmix", "cutmix:CutMix", "Pastes a box of one photo into another."),
    ("augmenter", "manifold-mixup", "manifold_mixup:ManifoldMixup", "Blends hidden states."),
    ("debiaser", "logit-adjust", "logit_adjust:LogitAdjust", "Adds log priors to training logits."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    parts = [Registration(k, name, f"czsl_baselines.{at}", text) for k, name, at, text in _PARTS]
    return [*parts, *register_files(Path(__file__).parent)]
