"""The layout in which the field publishes its benchmarks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from czsl_core import SPLITS, DataFormat, DataSettings, Records, UserError
from czsl_core.utils import listed, read_text
from czsl_data.finding import is_junk
from czsl_data.formats.folder_names import split_named
from czsl_data.formats.torch_records import load_records

SPLIT_FOLDER = "compositional-split-natural"
METADATA = f"metadata_{SPLIT_FOLDER}.t7"
_KEYS = ("image", "attr", "obj", "set")

Pair = tuple[str, str]


class FieldLayout(DataFormat):
    """The benchmarks' format, read from a folder or from the `.t7` file in it.

    The folder holds `images/`, `metadata_NAME.t7` and `NAME/{train,val,test}_pairs.txt`.
    """

    priority = -1
    # For code that writes this layout, and gets the class from `get_part`.
    split_folder = SPLIT_FOLDER
    metadata_file = METADATA

    @staticmethod
    def load_metadata(path: Path) -> list[dict[str, str]]:
        """Return the records of a `.t7` file, with text for values. Nothing in it is executed."""
        return _load_metadata(path)

    def recognises(self, path: Path) -> bool:
        if path.is_dir():
            return (path / SPLIT_FOLDER).is_dir() or bool(_metadata_in(path))
        return path.suffix.lower() == ".t7"

    def read(self, path: Path, settings: DataSettings) -> Records:
        metadata = _choose_metadata(path) if path.is_dir() else path
        root = metadata.parent
        entries = _load_metadata(metadata)
        lists = _pair_lists(metadata, {(entry["attr"], entry["obj"]) for entry in entries})
        known = {pair for pairs in lists.values() for pair in pairs}
        meaning = {name: split_named(name) or "" for name in {entry["set"] for entry in entries}}
        kept = []
        splits = []
        left_out: Counter[str] = Counter()
        for number, entry in enumerate(entries, start=1):
            if "partial" in entry:  # `czsl data split` wrote it, for a photo with one label.
                kept.append(entry)
                splits.append("train" if entry["partial"] == "train" else "")
            elif entry["attr"] == "NA" or entry["set"] == "NA":
                left_out["marked NA"] += 1
            elif lists and (entry["attr"], entry["obj"]) not in known:
                left_out["of a pair that is in no list"] += 1
            elif not meaning[entry["set"]]:
                raise UserError(
                    f"{metadata}, record {number}: the set is '{entry['set']}'. "
                    "It must be train, val, test or NA."
                )
            else:
                kept.append(entry)
                splits.append(meaning[entry["set"]])
        return Records(
            root,
            _image_paths(root, kept),
            [entry["attr"] for entry in kept],
            [entry["obj"] for entry in kept],
            splits=splits,
            listed_pairs=lists,
            left_out=left_out,
        )


def _metadata_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("metadata*.t7") if not is_junk(file.name))


def _choose_metadata(folder: Path) -> Path:
    found = _metadata_in(folder)
    if folder / METADATA in found:
        return folder / METADATA
    if len(found) > 1:
        names = listed(file.name for file in found)
        raise UserError(f"{folder} has several splits: {names}. Give the path of one .t7 file.")
    if not found:
        raise UserError(
            f"{folder} has no {METADATA}, which says what each photo shows. A benchmark's comes "
            "with its split: see `czsl data prepare --help`. For your own photos, give a table "
            "or a folder per pair."
        )
    return found[0]


def _load_metadata(path: Path) -> list[dict[str, str]]:
    try:
        content = load_records(path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # The unpickler raises many kinds on a damaged file.
        raise UserError(
            f"Cannot read {path}: it is damaged, or holds more than plain lists, dictionaries and "
            "text. Such a file could run code, so it is not loaded. Get it again from its source."
        ) from error
    shape = f"a list of records with the keys {', '.join(_KEYS)}"
    if not isinstance(content, list | tuple):
        raise UserError(f"{path} must hold {shape}, and holds a {type(content).__name__}.")
    for number, entry in enumerate(content, start=1):
        if not isinstance(entry, dict) or not all(key in entry for key in _KEYS):
            raise UserError(f"{path} must hold {shape}. Record {number} does not have them.")
    return [
        {
            key: "NA" if entry[key] is None else str(entry[key])
            for key in (*_KEYS, "_image", "partial")
            if key in entry
        }
        for entry in content
    ]


def _pair_lists(metadata: Path, recorded: set[Pair]) -> dict[str, list[Pair]]:
    """Read each split's pair list. Return {} if there are none: the photos' pairs then serve."""
    folder = metadata.parent / metadata.stem.removeprefix("metadata_")
    if not folder.is_dir():
        if metadata.name == METADATA:
            raise UserError(f"{folder} is missing. It holds the split's three lists of pairs.")
        return {}
    files = {split: folder / f"{split}_pairs.txt" for split in SPLITS}
    lines = {split: read_text(file).split("\n") for split, file in files.items()}

    def matches(separator: str | None) -> int:
        return sum(_cut(line, separator) in recorded for each in lines.values() for line in each)

    # VAW-CZSL's names contain spaces, so its lists use a plus sign.
    separator = max((None, "+"), key=matches)
    lists: dict[str, list[Pair]] = {split: [] for split in SPLITS}
    for split in SPLITS:
        for number, line in enumerate(lines[split], start=1):
            names = _cut(line, separator)
            if len(names) == 2 and all(names):
                lists[split].append((names[0], names[1]))
            elif line.strip():
                raise UserError(
                    f"{files[split]}, line {number}: '{line.strip()}' is not an attribute and an "
                    f"object with {'a plus sign' if separator else 'a space'} between them."
                )
    return lists


def _cut(line: str, separator: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in line.split(separator))


def _image_paths(root: Path, entries: Sequence[dict[str, str]]) -> list[str]:
    def paths(folder: str, key: str) -> list[str]:
        return [Path(folder, entry[key].replace("\\", "/")).as_posix() for entry in entries]

    if not (root / "images").is_dir() and all("_image" in entry for entry in entries):
        # UT-Zappos as it comes out of its archive, before it is sorted into a folder per pair.
        for folder in ("ut-zap50k-images", "_images"):
            if (root / folder).is_dir():
                return paths(folder, "_image")
    return paths("images", "image")
