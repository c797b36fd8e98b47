from pathlib import Path

from czsl_core import DataFormat, DataSettings, Records


class FileNames(DataFormat):
    """A folder of photos with names such as `red--car--1.jpg`. czsl draws the split."""

    def recognises(self, path: Path) -> bool:
        return path.is_dir() and bool(_photos(path))

    def read(self, path: Path, settings: DataSettings) -> Records:
        photos = _photos(path)
        return Records(
            root=path,
            images=photos,
            attributes=[photo.split("--")[0] for photo in photos],
            objects=[photo.split("--")[1] for photo in photos],
        )


def _photos(folder: Path) -> list[str]:
    files = folder.glob("[!.]*--*--*")
    return [file.name for file in files if file.suffix.lower() in (".jpg", ".jpeg", ".png")]
