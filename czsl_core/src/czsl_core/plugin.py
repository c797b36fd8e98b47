"""The core's own parts, registered as any plugin's are."""

from czsl_core.data.plugin import FORMATS
from czsl_core.hooks import Registration, hookimpl
from czsl_core.report.plugin import SECTIONS

_PARTS = (
    ("encoder", "mlp", "encoders:Mlp", "An MLP on the global feature for each path."),
    ("encoder", "identity", "encoders:Identity", "The backbone's own feature on every path."),
    ("composer", "sum", "sum:Sum", "Attribute plus object."),
    ("scorer", "similarity", "similarity:Similarity", "The paths' cosines, weighted and added."),
    ("loss", "cross-entropy", "cross_entropy:CrossEntropy", "Classification on each path."),
    ("words", "random", "random_words:RandomWords", "Meaningless vectors; needs no download."),
    ("evaluator", "gzsl", "gzsl:Gzsl", "AUC, harmonic mean and accuracies. It always runs."),
    ("evaluator", "long-tail", "long_tail:LongTail", "Accuracy by frequency and per label."),
    ("evaluator", "hubness", "hubness:Hubness", "The skewness of k-occurrence among photos."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    parts = [Registration(k, name, f"czsl_core.builtin.{at}", text) for k, name, at, text in _PARTS]
    return [*parts, *FORMATS, *SECTIONS]
