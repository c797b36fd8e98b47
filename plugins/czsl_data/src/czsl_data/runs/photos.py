"""Finding a stored run's photos where they are now."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from czsl_core import Dataset, DataSettings, RunFolder, UserError
from czsl_core.utils import listed
from czsl_data.loading.checked_records import CheckedRecords, read_checked
from czsl_data.loading.checking import check_photos
from czsl_data.runs.fingerprints import with_fingerprints

logger = logging.getLogger(__name__)


def run_dataset(folder: RunFolder, settings: DataSettings) -> Dataset:
    """Return a stored run's dataset. `settings` say where to look for photos that have moved."""
    return with_fingerprints(folder, locate_photos(folder.dataset, settings), settings)


def locate_photos(own: Dataset, settings: DataSettings) -> Dataset:
    """Return a run's dataset with its photos where they are now: as they were, or in the data."""
    images = _locate(own.with_partial_rows(), settings)
    whole_images = images[: len(own.images)]
    partial_images = images[len(own.images) :]
    gone = sorted({old for old, new in zip(own.images, whole_images, strict=True) if not new})
    if gone:
        raise UserError(
            f"{len(gone):,} of the run's photos are gone from {own.root}, or have changed: "
            f"{listed(gone, 3)}. If they have moved, give their table or folder with --data."
        )
    is_found = np.array(list(map(bool, partial_images)), bool)
    lost = sorted(set(own.partial.only(~is_found).images))
    if lost:
        logger.warning(
            f"Left out, as they are gone or have changed: {len(lost):,} photos with one label "
            f"({listed(lost, 3)})."
        )
    partial = replace(own.partial, images=tuple(partial_images)).only(is_found)
    return replace(own, images=tuple(whole_images), partial=partial)


def _locate(own: Dataset, settings: DataSettings) -> list[str]:
    """Return each row's path, or "" where its photo is gone."""
    digest_at = check_photos(own.root, own.images).digests
    path_of = {digest: image for image, digest in digest_at.items()}
    if not path_of.keys() >= set(own.digests):
        with suppress(UserError):
            lenient = settings.model_copy(update={"resplit": True, "skip_bad_photos": True})
            data = read_checked(lenient, own)
            files = dict(zip(data.records.images, data.digests, strict=True))
            files |= check_photos(data.partial.root, data.partial.images).digests
            for image, digest in files.items():
                path_of.setdefault(digest, (data.records.root / image).as_posix())
    return [
        image if digest_at.get(image) == digest else path_of.get(digest, "")
        for image, digest in zip(own.images, own.digests, strict=True)
    ]


def with_paths_of(own: Dataset, data: CheckedRecords) -> Dataset:
    """Return a run's dataset with the root and the paths that `data` has for its photos.

    A photo that `data` lacks gets the absolute path that it had. The partial rows keep their paths,
    and `locate_photos` finds any that have moved.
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
    partial = own.partial
    if own.root != data.records.root:
        paths = tuple((own.root / image).as_posix() for image in partial.images)
        partial = replace(partial, images=paths)
    return replace(own, root=data.records.root, images=images, partial=partial)
