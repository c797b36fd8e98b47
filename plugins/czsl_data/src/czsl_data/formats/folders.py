"""The data format in which folder names give each photo's pair."""

from collections import Counter
from pathlib import Path

from czsl_core import DataFormat, DataSettings, Records, UserError, plain_name
from czsl_core.utils import listed
from czsl_data.finding import files_under, is_photo
from czsl_data.formats.folder_names import Pair, cut_names, split_named

Folder = tuple[str, ...]

_LAYOUTS = "Put them in a folder per pair, such as 'red handbags', or in 'red/handbags'."


class PairFolders(DataFormat):
    """Photos in a folder per pair: `[SPLIT/]red handbags/` or `[SPLIT/]red/handbags/`."""

    priority = -3

    def recognises(self, path: Path) -> bool:
        return path.is_dir()

    def read(self, path: Path, settings: DataSettings) -> Records:
        if not path.is_dir():
            raise UserError(f"{path} is a file, and the format 'folders' reads a folder.")
        return _read(path, settings)


def _read(root: Path, settings: DataSettings) -> Records:
    files = list(files_under(root))
    photos = [file.relative_to(root) for file in files if is_photo(file)]
    if not photos:
        raise UserError(f"There are no photos in {root}.")
    folders = {photo.parent.parts for photo in photos}
    folders = {folder for folder in folders if not any(map(settings.is_missing, folder))}
    labelled = [photo for photo in photos if photo.parent.parts in folders]

    level = _wrapping_levels(folders)
    is_split = _are_splits(root, {folder[level] for folder in folders if len(folder) > level})
    start = level + 1 if is_split else level
    names = {folder: folder[start:] for folder in sorted(folders) if len(folder) > start}
    pairs = _pairs_of(root, names, settings.object_first)
    kept = [photo for photo in labelled if photo.parent.parts in pairs]
    left_out = {
        "files that are no photos": len(files) - len(photos),
        "without an attribute or an object": len(photos) - len(labelled),
        "outside every pair's folder": len(labelled) - len(kept),
    }
    first = "object" if settings.object_first else "attribute"
    return Records(
        root,
        [photo.as_posix() for photo in kept],
        [pairs[photo.parent.parts][0] for photo in kept],
        [pairs[photo.parent.parts][1] for photo in kept],
        splits=[split_named(photo.parts[level]) or "" for photo in kept] if is_split else None,
        left_out={reason: count for reason, count in left_out.items() if count},
        reading={"labels": f"folder names, with the {first} first"},
    )


def _wrapping_levels(folders: set[Folder]) -> int:
    """Count the folders that wrap everything, as an unpacked archive's does. They name nothing."""
    level = 0
    while True:
        names = {folder[level] for folder in folders if len(folder) > level}
        has_inner_folders = any(len(folder) > level + 1 for folder in folders)
        if len(names) != 1 or not has_inner_folders or split_named(names.pop()):
            return level
        level += 1


def _are_splits(root: Path, names: set[str]) -> bool:
    """Return whether the top folders are splits. Refuse a mixture of splits and other folders."""
    others = sorted(name for name in names if not split_named(name))
    # One such name may be an attribute, as in training/shoes, but train/ beside eval/ is not.
    has_splits = len(names) - len(others) > 1 or "train" in map(plain_name, names)
    if others and has_splits:
        raise UserError(
            f"{root} has split folders and, beside them, {listed(others)}. "
            "Split folders are named train, val and test. Rename those, or move them."
        )
    return bool(names) and not others


def _pairs_of(root: Path, names: dict[Folder, Folder], object_first: bool) -> dict[Folder, Pair]:
    """Return the pair of each folder, from the part of its path that is below the split."""
    if not names:
        raise UserError(f"The photos in {root} have no labels. {_LAYOUTS}")
    depth = Counter(map(len, names.values())).most_common(1)[0][0]
    for folder, parts in names.items():
        if len(parts) != depth or depth > 2:
            raise UserError(
                f"Cannot tell the pair of the photos in {root.joinpath(*folder)}. {_LAYOUTS} "
                "Use one of the two throughout, without further folders inside."
            )
    if depth == 2 and object_first:
        return {folder: (attribute, object_) for folder, (object_, attribute) in names.items()}
    if depth == 2:
        return {folder: (attribute, object_) for folder, (attribute, object_) in names.items()}
    cut = cut_names((parts[0] for parts in names.values()), f"the folders of {root}", object_first)
    return {folder: cut[parts[0]] for folder, parts in names.items()}
