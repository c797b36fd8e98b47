"""How a run's data has changed."""

from czsl_core.common.errors import listed
from czsl_core.common.names import plain_name
from czsl_core.data.dataset import SPLITS, Dataset


def data_change(stored: Dataset, found: Dataset) -> str:
    """Return sentences on how the photos, labels or splits differ, or "" if they do not."""

    def rows(data: Dataset) -> dict[tuple[str, ...], str]:
        names = [list(map(plain_name, each)) for each in (data.attributes, data.objects)]
        return {
            (digest, names[0][a], names[1][o], SPLITS[split]): image
            for image, digest, (a, o), split in zip(
                data.images, data.digests, data.labels.tolist(), data.splits, strict=True
            )
        }

    before, now = rows(stored), rows(found)
    gone, new = {before[k] for k in before.keys() - now}, {now[k] for k in now.keys() - before}
    gone, new = (
        gone | (set(stored.images) - set(found.images)),
        new | (set(found.images) - set(stored.images)),
    )
    changes = {
        "Changed in content, label or split": gone & new,
        "Gone": gone - new,
        "New": new - gone,
    }
    sentences = [f"{what}: {listed(sorted(which), 5)}." for what, which in changes.items() if which]
    if any(stored.pairs[split].tolist() != found.pairs[split].tolist() for split in SPLITS):
        sentences.append("The splits' pairs differ.")
    return " ".join(sentences)
