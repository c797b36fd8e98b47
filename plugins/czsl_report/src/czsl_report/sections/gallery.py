"""The section that shows photos with their predictions."""

import torch

from czsl_core import BadPhoto, Section
from czsl_report.evidence import Evidence
from czsl_report.page import Page

_PHOTOS = 10


class Gallery(Section):
    """Right and wrong photos of unseen and of seen pairs, sampled with a fixed seed."""

    title, order = "Right and wrong predictions", 55

    def write(self, evidence: Evidence, page: Page) -> None:
        outcome, ids = evidence.outcome, evidence.ids
        right, guesses = outcome.right(), outcome.predictions()[:, 0]
        order = torch.randperm(len(ids), generator=torch.Generator().manual_seed(0))
        evidence.photos(ids[order], 1)  # With no photo at all, the section is missing.
        page.text(
            "Drawn at random, not picked. Under each photo is its true pair and, where it differs, "
            "the model's first choice. Point at a photo for its file."
        )
        for kind, members in (("Unseen", ~outcome.seen), ("Seen", outcome.seen)):
            for is_right in (True, False):
                rows = order[(members & (right == is_right))[order]]
                verdict = "right" if is_right else "wrong"
                page.heading(f"{kind} pairs, {verdict}: {len(rows):,} of {int(members.sum()):,}")
                try:
                    photos = evidence.photos(ids[rows], _PHOTOS)
                except BadPhoto as error:
                    page.text(str(error))
                    continue
                for index, photo in photos.items():
                    true, guess = evidence.labels[index], guesses[ids == index][0]
                    caption = evidence.name(true)
                    caption += "" if guess.equal(true) else f"\n→ {evidence.name(guess)}"
                    page.photo(photo, caption, right=is_right, hint=evidence.dataset.images[index])
