"""Which photos must share a split: copies of one photo, and the photos of one product."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from czsl_core import SPLITS, Dataset, GroupName, Records
from czsl_data.splits.components import component_roots
from czsl_data.splits.copies import look_alike, near_copies

GroupNames = Mapping[str, Iterable[GroupName]]
"""By digest, the names of the groups that the data puts a photo in."""
Groups = Mapping[str, str]
"""By digest, the lowest digest in a photo's group. A photo that is alone has no entry."""

# The two kinds of group that come from a photo's path, and from no column. Runs store them.
_EXPORT = "export's original"
_REPLACED = "replaced file"
_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9a-f]+\.\w+$")
"""Roboflow names each augmented variant NAME.rf.HASH.jpg."""


def group_names(records: Records, digests: Sequence[str]) -> dict[str, tuple[GroupName, ...]]:
    """Return the records' groups by digest. An export's variants of one photo are a group too."""
    columns = {"": records.groups or (), **records.group_columns}
    columns[_EXPORT] = [_original_of(image) for image in records.images]
    names: dict[str, set[GroupName]] = defaultdict(set)
    for kind, values in columns.items():
        for digest, value in zip(digests, values, strict=False):
            if value:
                names[digest].add((kind, value.casefold()))
    return merge_names(names)


def _original_of(image: str) -> str:
    match = _VARIANT.search(image)
    return match[1] if match else ""


def merge_names(*tables: GroupNames) -> dict[str, tuple[GroupName, ...]]:
    """Return by digest the names that any of the tables has, all in sorted order."""
    names: dict[str, set[GroupName]] = defaultdict(set)
    for table in tables:
        for digest, own in table.items():
            names[digest].update(own)
    return {digest: tuple(sorted(names[digest])) for digest in sorted(names)}


def find_groups(names: GroupNames, thumbnails: Mapping[str, bytes] | None = None) -> Groups:
    """Group the photos that share a name and, if `thumbnails` are given, their near copies."""
    copies = near_copies(thumbnails or {})
    digests = sorted({*names, *copies})
    first_with: dict[Hashable, int] = {}
    links = []
    for index, digest in enumerate(digests):
        keys: list[Hashable] = list(names.get(digest, ()))
        if digest in copies:
            keys.append(copies[digest])
        for key in keys:
            first = first_with.setdefault(key, index)
            if first != index:
                links.append((index, first))
    roots = component_roots(len(digests), links).tolist()
    shared = {root for index, root in enumerate(roots) if root != index}
    return {digests[index]: digests[root] for index, root in enumerate(roots) if root in shared}


def first_splits(
    splits: Iterable[tuple[str, str]], groups: Groups, digests: Iterable[str]
) -> dict[str, str]:
    """Give each of `digests` the first split, in the order of `SPLITS`, that its group is in.

    `splits` has the digest and the split of the photos that have one.
    """
    first: dict[str, str] = {}
    for digest, split in splits:
        group = groups.get(digest, digest)
        first[group] = min(split, first.get(group, split), key=SPLITS.index)
    found = {}
    for digest in digests:
        group = groups.get(digest, digest)
        if group in first:
            found[digest] = first[group]
    return found


def splits_with_whole_groups(
    splits: Sequence[str], digests: Sequence[str], groups: Groups
) -> list[str]:
    """Move each group that `splits` [N] divide into the first of its splits. Blanks stay blank."""
    rows = list(zip(digests, splits, strict=True))
    first = first_splits([(digest, split) for digest, split in rows if split], groups, groups)
    return [first.get(digest, split) if split else "" for digest, split in rows]


def replaced_files(
    run: Dataset, files: Iterable[tuple[Path, str]], thumbnails: Mapping[str, bytes]
) -> GroupNames:
    """Group each of `run`'s photos with a new file that has its name and looks much like it.

    This finds a copy that has lost too much quality to be found by its thumbnail alone. Where the
    run has no thumbnail of a photo, any file at its path counts.
    """
    run = run.with_partial_rows()
    known = set(run.digests)
    by_path = {run.path(row): digest for row, digest in enumerate(run.digests)}
    by_stem = {path.stem: digest for path, digest in by_path.items()}
    names = {}
    for path, digest in files:
        if digest in known:
            continue
        old = by_path.get(path) or by_stem.get(path.stem)
        if old is None:
            continue
        if old in run.thumbnails:
            is_replacement = look_alike(run.thumbnails[old], thumbnails[digest])
        else:
            is_replacement = path in by_path
        if is_replacement:
            names[digest] = names[old] = [(_REPLACED, old)]
    return names


def splits_in(run: Dataset, data: Dataset) -> dict[str, str]:
    """Return by digest the split that `run` gave to `data`'s photos, or to their groups."""
    files = [(data.path(row), digest) for row, digest in enumerate(data.digests)]
    replaced = replaced_files(run, files, data.thumbnails)
    names = merge_names(run.group_names, data.group_names, replaced)
    groups = find_groups(names, {**run.thumbnails, **data.thumbnails})
    return first_splits(run.splits_by_digest().items(), groups, data.digests)
