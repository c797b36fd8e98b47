"""The core's own sections."""

from czsl_core.hooks import Registration

SECTIONS = [
    Registration("section", name, f"czsl_core.report.sections.{at}", summary)
    for name, at, summary in (
        ("figures", "figures:Figures", "Every split's and world's figures."),
        ("curve", "curve:Curve", "Seen against unseen accuracy."),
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
]
