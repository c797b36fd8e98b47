"""The report section with the photos that an audit doubts most."""

from typing import TYPE_CHECKING

from czsl_core import Section
from czsl_data.audit.record import read_audit

if TYPE_CHECKING:
    from czsl_report import Evidence, Page

_PHOTOS = 40


class WrongLabels(Section):
    """The likeliest wrong labels, once `czsl audit` has looked for them."""

    title = "Labels that may be wrong"
    order = 57

    def write(self, evidence: "Evidence", page: "Page") -> None:
        audit = read_audit(evidence.folder.path)
        if audit is None:
            return
        page.text(
            f"From all splits, each judged by one of {audit.folds} models that did not train on "
            "it. Under each photo are its label, the suggested one, and the probability that the "
            "label is wrong. Point at a photo for its file."
        )
        for row, photo in evidence.photos(audit.suspects(), _PHOTOS).items():
            given = evidence.name(evidence.labels[row])
            suggested = evidence.name(audit.suggested[row])
            caption = f"{given}\n→ {suggested}\n{audit.wrong[row]:.0%}"
            page.photo(photo, caption, hint=evidence.dataset.images[row])
