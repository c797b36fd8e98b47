"""Records whose photos have been checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from czsl_core import Dataset, DataSettings, Records, UserError
from czsl_data.loading.checking import PhotoChecks, check_photos
from czsl_data.loading.left_out import keep_records
from czsl_data.loading.reading import read_whole_and_partial

_LISTED_FAULTS = 20


@dataclass(frozen=True)
class CheckedRecords:
    """N records of good photos, with their paths spelt as on disk."""

    records: Records
    digests: Sequence[str]
    """[N]"""
    thumbnails: Mapping[str, bytes]
    """By digest."""
    partial: Records
    """The records with one label. Their photos are not checked yet, as few commands use them."""

    @classmethod
    def of(cls, records: Records, checks: PhotoChecks, partial: Records) -> "CheckedRecords":
        """Leave out the records whose photos got no digest."""
        is_good = [image in checks.digests for image in records.images]
        records = keep_records(records, is_good, "with a bad photo")
        on_disk = [checks.respelt.get(image, image) for image in records.images]
        digests = [checks.digests[image] for image in records.images]
        return cls(
            replace(records, images=on_disk), digests, checks.thumbnails_by_digest(), partial
        )

    def with_splits(self, splits: Sequence[str] | None) -> "CheckedRecords":
        return replace(self, records=replace(self.records, splits=splits))

    def all_in(self, split: str) -> "CheckedRecords":
        return self.with_splits([split] * len(self.digests))


def read_checked(settings: DataSettings, run_data: Dataset | None = None) -> CheckedRecords:
    """Read the records as `read_records` does, and check their photos.

    Raises:
        UserError: A photo is bad, and the settings do not skip it.
    """
    records, partial = read_whole_and_partial(settings, run_data)
    checks = check_photos(records.root, records.images)
    if checks.faults and not (settings.skip_bad_photos and checks.digests):
        raise UserError(_list_faults(records.root, checks))
    return CheckedRecords.of(records, checks, partial)


def _list_faults(root: Path, checks: PhotoChecks) -> str:
    faults = sorted(checks.faults.items())
    lines = [f"{len(faults):,} of {len(faults) + len(checks.digests):,} photos cannot be read:"]
    lines += [f"  {root / image}: {reason}" for image, reason in faults[:_LISTED_FAULTS]]
    unlisted = len(faults) - _LISTED_FAULTS
    if unlisted > 0:
        lines.append(f"  and {unlisted:,} more; `czsl data inspect --json` lists all.")
    if checks.digests:
        lines.append("Fix them, or leave them out with --skip-bad-photos.")
    else:
        lines.append(
            f"Paths are taken as relative to {root}. If a table's photos are elsewhere, or it has "
            "their ids, give --image-folder."
        )
    return "\n".join(lines)
