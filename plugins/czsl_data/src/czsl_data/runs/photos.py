"""Finding a stored run's photos where they are now."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from czsl_core import Dataset, DataSettings, RunFolder, UserError
from czsl_core.utils import listed
from czsl_data.loading.checked_records import CheckedRecords, read_checked
from czsl_data.loading.checking import check_photos
from czsl_data.runs.fingerprints import with_fingerprints


def run_dataset(folder: RunFolder, settings: DataSettings) -> Dataset:
    """Return a stored run's dataset. `settings` say where to look for photos that have moved."""
    return with_fingerprints(folder, locate_photos(folder.dataset, settings), settings)


def locate_photos(own: Dataset, settings: DataSettings) -> Dataset:
    """Return a run's dataset with its photos where they are now: as they were, or in the data."""
    digest_at = check_photos(own.root, own.images).digests
    path_of = {digest: image for image, digest in digest_at.items()}
    if not path_of.keys() >= set(own.digests):
        with suppress(UserError):
            lenient = settings.model_copy(update={"resplit": True, "skip_bad_photos": True})
            data = read_checked(lenient, own)
            for image, digest in zip(data.records.images, data.digests, strict=True):
                path_of.setdefault(digest, (data.records.root / image).as_posix())
    photos = list(zip(own.images, own.digests, strict=True))
    gone = sorted({image for image, digest in photos if digest not in path_of})
    if gone:
        raise UserError(
            f"{len(gone):,} of the run's photos are gone from {own.root}, or have changed: "
            f"{listed(gone, 3)}. If they have moved, give their table or folder with --data."
        )
    images = [
        image if digest_at.get(image) == digest else path_of[digest] for image, digest in photos
    ]
    return replace(own, images=tuple(images))


def with_paths_of(own: Dataset, data: CheckedRecords) -> Dataset:
    """Return a run's dataset with the root and the paths that `data` has for its photos.

    A photo that `data` lacks gets the absolute path that it had.
    """
    files = dict.fromkeys(zip(data.records.images, data.digests, strict=True))
    own_files = dict.fromkeys(zip(own.images, own.digests, strict=True))
    any_path = {digest: image for image, digest in files}
    new_paths = defaultdict(list)
    for image, digest in files:
        if (image, digest) not in own_files:
            new_paths[digest].append(image)

    path_of = {}
    for image, digest in own_files:
        if (image, digest) in files:
            path_of[image] = image
        elif new_paths[digest]:  # Identical files each get a path, and so stay separate photos.
            path_of[image] = new_paths[digest].pop(0)
        else:
            path_of[image] = any_path.get(digest, (own.root / image).as_posix())
    images = tuple(path_of[image] for image in own.images)
    return replace(own, root=data.records.root, images=images)
