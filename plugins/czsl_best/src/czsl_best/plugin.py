"""What czsl_best registers."""

from pathlib import Path

from czsl_core import Registration, hookimpl, register_files

CZSL_SHIPPED = True

_PARTS = (
    (
        "encoder",
        "focus",
        "focus:Focus",
        "The object picks the cells that name the attribute.",
    ),
    ("encoder", "statistics", "statistics:LinearStatistics", "Linear, on several depths' moments."),
    ("labels", "one-hot", "one_hot:OneHot", "An axis for each attribute and object."),
    ("loss", "ridge", "ridge:Ridge", "An L2 penalty on the encoder, stronger with fewer photos."),
    ("loss", "joint-softmax", "pair_prior:JointSoftmax", "Primitives' logits, summed per pair."),
    ("score_term", "scarce-labels", "scarce_labels:ScarceLabels", "Lifts labels with few photos."),
    ("callback", "default-recipe", "default_recipe:DefaultRecipe", "Gives a run `default`."),
    ("loss", "probes", "probes:Probes", "A linear probe and an MLP that add to the score."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    parts = [Registration(kind, name, f"czsl_best.{cls}", text) for kind, name, cls, text in _PARTS]
    return [*parts, *register_files(Path(__file__).parent)]
