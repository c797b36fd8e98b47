"""The core's own parts and commands, registered as any plugin's are."""

from czsl_core.plugins.hooks import Registration, hookimpl

CZSL_SHIPPED = True

_PARTS = (
    ("encoder", "mlp", "encoders:Mlp", "An MLP on the global feature for each path."),
    ("encoder", "identity", "encoders:Identity", "The backbone's own feature on every path."),
    ("composer", "sum", "sum:Sum", "Attribute plus object."),
    ("scorer", "similarity", "similarity:Similarity", "The paths' cosines, weighted and added."),
    ("loss", "cross-entropy", "cross_entropy:CrossEntropy", "Classification on each path."),
    ("labels", "vectors", "label_vectors:LabelVectors", "A learnt vector per name; no words."),
    ("words", "random", "random_words:RandomWords", "Meaningless vectors; needs no download."),
    ("evaluator", "gzsl", "gzsl:Gzsl", "AUC, harmonic mean and accuracies. It always runs."),
)
_COMMANDS = {
    "run": "Train a model, and score it on seen and unseen pairs.",
    "evaluate": "Score a run again, perhaps on other data.",
    "plugins": "List the installed parts, or show a part's options.",
    "recipes": "List the recipes, or print one to copy and change.",
}


@hookimpl
def czsl_register() -> list[Registration]:
    parts = []
    for kind, name, target, summary in _PARTS:
        rank = 1 if kind == "labels" else 0
        target = f"czsl_core.builtin.{target}"
        parts.append(Registration(kind, name, target, summary, default_rank=rank))
    commands = [
        Registration("command", name, f"czsl_core.cli.commands.{name}:command", text)
        for name, text in _COMMANDS.items()
    ]
    demo = Registration(
        "data-provider",
        "demo",
        "czsl_core.data.provider:DemoProvider",
        "Has only the demo set.",
        default_rank=1,
    )
    return [*parts, *commands, demo]
