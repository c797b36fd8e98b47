"""The registrations of czsl_report."""

from czsl_core import Registration, hookimpl

CZSL_SHIPPED = True

_EVALUATORS = (
    ("long-tail", "long_tail:LongTail", "Accuracy by frequency and per label."),
    ("hubness", "hubness:Hubness", "The skewness of k-occurrence among photos."),
)
_SECTIONS = (
    ("figures", "metrics:Metrics", "Every split's and world's metrics."),
    ("curve", "curve:Curve", "Seen against unseen accuracy."),
    ("calibration", "calibration:Calibration", "Probabilities, and what can be accepted."),
    ("training", "training:Training", "Validation AUC and each loss term, by epoch."),
    ("grid", "grid:Grid", "Accuracy over attributes × objects."),
    ("by-frequency", "frequency:ByFrequency", "Accuracy by a pair's training photos."),
    ("attributes", "attributes:Attributes", "An object's attributes, true and predicted."),
    ("confusions", "confusions:Confusions", "The commonest mistakes."),
    ("gallery", "gallery:Gallery", "Right and wrong predictions."),
    ("retrieval", "retrieval:Retrieval", "The best photos for unseen pairs."),
    ("k-occurrence", "occurrence:Occurrence", "Hubs among the photos' features."),
    ("settings", "settings:SettingsAndVersions", "Settings and versions."),
)


@hookimpl
def czsl_register() -> list[Registration]:
    summary = "Write a run's metrics, plots and photos as one HTML file."
    return [
        Registration("command", "report", "czsl_report.command:command", summary),
        Registration(
            "check", "section", "czsl_report.check:SectionCheck", "Tries a section on a run."
        ),
        *(
            Registration("evaluator", n, f"czsl_report.evaluators.{at}", s)
            for n, at, s in _EVALUATORS
        ),
        *(Registration("section", n, f"czsl_report.sections.{at}", s) for n, at, s in _SECTIONS),
    ]
