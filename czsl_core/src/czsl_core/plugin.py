"""The core's own parts, data formats and commands, registered as any plugin's are."""

from czsl_core.hooks import Registration, hookimpl

_PARTS = (
    ("encoder", "mlp", "encoders:Mlp", "An MLP on the global feature for each path."),
    ("encoder", "identity", "encoders:Identity", "The backbone's own feature on every path."),
    ("composer", "sum", "sum:Sum", "Attribute plus object."),
    ("scorer", "similarity", "similarity:Similarity", "The paths' cosines, weighted and added."),
    ("loss", "cross-entropy", "cross_entropy:CrossEntropy", "Classification on each path."),
    ("labels", "vectors", "label_vectors:LabelVectors", "A learnt vector per name; no words."),
    ("words", "random", "random_words:RandomWords", "Meaningless vectors; needs no download."),
    ("filter", "nearest-seen", "nearest_seen:NearestSeen", "Pairs whose words resemble seen ones."),
    ("evaluator", "gzsl", "gzsl:Gzsl", "AUC, harmonic mean and accuracies. It always runs."),
    ("evaluator", "long-tail", "long_tail:LongTail", "Accuracy by frequency and per label."),
    ("evaluator", "hubness", "hubness:Hubness", "The skewness of k-occurrence among photos."),
)
_FORMATS = (
    ("field", "field_layout:FieldLayout", "The benchmarks' images/, pair lists and .t7 file."),
    ("folders", "folders:PairFolders", "A folder per pair, perhaps below split folders."),
)
_COMMANDS = {
    "run": "Train a model, and score it on seen and unseen pairs.",
    "evaluate": "Score a run again, perhaps on other data.",
    "predict": "Name the attribute and the object in photos.",
    "search": "Find the photos that best show a pair, or one label.",
    "refit": "Train a run's settings on all its photos, for use.",
    "calibrate": "Add probabilities to a run that has none.",
    "score": "Compute the metrics of scores from any other code.",
    "plugins": "List what is installed, or show a part's options.",
    "recipes": "List the recipes, or print one to copy and change.",
    "cache": "Show the cached features, or clear them.",
}


@hookimpl
def czsl_register() -> list[Registration]:
    return [
        *(Registration(k, name, f"czsl_core.builtin.{at}", text) for k, name, at, text in _PARTS),
        *(Registration("data", name, f"czsl_core.data.{at}", text) for name, at, text in _FORMATS),
        *(
            Registration("command", name, f"czsl_core.cli.commands.{name}:command", text)
            for name, text in _COMMANDS.items()
        ),
    ]
