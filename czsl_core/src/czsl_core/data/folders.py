"""The data format in which folder names give each photo's pair."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from czsl_core.data.photos import find_photos
from czsl_core.errors import UserError, listed
from czsl_core.names import plain_name
from czsl_core.parts.data_format import DataFormat, DataSettings, Records, split_named

logger = logging.getLogger(__name__)

Pair = tuple[str, str]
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
        return _read(path)


def _read(root: Path) -> Records:
    photos = [photo.relative_to(root) for photo in find_photos([root])]
    if not photos:
        raise UserError(f"There are no photos in {root}.")
    folders = {photo.parts[:-1] for photo in photos}
    # Folders that wrap everything, as an unpacked archive's does, name nothing.
    level = 0
    while len({f[level] for f in folders if f[level:]}) == 1 and any(
        f[level + 1 :] and not split_named(f[level]) for f in folders
    ):
        level += 1
    tops = {f[level] for f in folders if f[level:]}
    others = sorted(top for top in tops if not split_named(top))
    is_split = bool(tops) and not others
    # One such name may be an attribute, as in training/shoes, but train/ beside eval/ is not.
    if others and (len(tops) - len(others) > 1 or "train" in map(plain_name, tops)):
        raise UserError(
            f"{root} has split folders and, beside them, {listed(others)}. "
            "Split folders are named train, val and test. Rename those, or move them."
        )
    names = {f: f[level + is_split :] for f in sorted(folders) if f[level + is_split :]}
    pairs = _pairs_of(root, names)
    kept = [photo for photo in photos if photo.parts[:-1] in pairs]
    return Records(
        root,
        [photo.as_posix() for photo in kept],
        [pairs[photo.parts[:-1]][0] for photo in kept],
        [pairs[photo.parts[:-1]][1] for photo in kept],
        splits=[split_named(photo.parts[level]) or "" for photo in kept] if is_split else None,
        left_out={"outside every pair's folder": len(photos) - len(kept)},
    )


def _pairs_of(root: Path, names: dict[Folder, Folder]) -> dict[Folder, Pair]:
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
    if depth == 2:
        return {folder: (parts[0], parts[1]) for folder, parts in names.items()}
    cut = _cut_names(root, {parts[0] for parts in names.values()})
    return {folder: cut[parts[0]] for folder, parts in names.items()}


def _cuts(name: str, separator: str) -> list[Pair]:
    cuts = [(name[: m.start()], name[m.end() :]) for m in re.finditer(separator, name)]
    return [(left, right) for left, right in cuts if left.strip(" _") and right.strip(" _")]


def _cut_names(root: Path, names: Iterable[str]) -> dict[str, Pair]:
    """Split each name into attribute and object, at a separator that occurs once in every name.

    Without such a separator, the two-word names show where to split the longer ones.
    """
    names = sorted(names)
    for separator in (r"\+", ",", "__", " - ", "_", " +", "-"):
        if all(len(_cuts(name, separator)) == 1 for name in names):
            return {name: _cuts(name, separator)[0] for name in names}
    open_cuts = {
        name: _cuts(name, r"\+|,|__| - ") or _cuts(name, "[ _]+") or _cuts(name, "-")
        for name in names
    }
    if single := [f"'{name}'" for name, cuts in open_cuts.items() if not cuts]:
        raise UserError(
            f"In {root}, these folders do not name an attribute and an object: {listed(single)}. "
            "Name each like 'red handbags', or move it out of the data."
        )
    settled = {name: open_cuts.pop(name)[0] for name in names if len(open_cuts[name]) == 1}
    inferred = list(open_cuts)
    while open_cuts:
        found = _best_supported(open_cuts, settled.values())
        if not found:
            name, cuts = next(iter(open_cuts.items()))
            choices = " or ".join(f"'{left}+{right}'" for left, right in cuts)
            raise UserError(
                f"Cannot tell where the attribute ends in {root / name}. Rename it {choices}."
                + (f" The same goes for: {listed(list(open_cuts)[1:])}." * (len(open_cuts) > 1))
            )
        settled |= found
        open_cuts = {name: cuts for name, cuts in open_cuts.items() if name not in found}
    if inferred:
        shown = listed(("+".join(settled[name]) for name in inferred), limit=5)
        logger.warning(
            f"Folder names of several words are read as: {shown}. A plus sign in a name decides."
        )
    return settled


def _best_supported(open_cuts: dict[str, list[Pair]], known: Iterable[Pair]) -> dict[str, Pair]:
    """Resolve the names in which just one cut has both sides known or, failing that, one side."""
    attributes, objects = ({plain_name(pair[side]) for pair in known} for side in (0, 1))
    for needed in (2, 1):
        supported = {
            name: [
                (left, right)
                for left, right in cuts
                if (plain_name(left) in attributes) + (plain_name(right) in objects) >= needed
            ]
            for name, cuts in open_cuts.items()
        }
        if found := {name: cuts[0] for name, cuts in supported.items() if len(cuts) == 1}:
            return found
    return {}
