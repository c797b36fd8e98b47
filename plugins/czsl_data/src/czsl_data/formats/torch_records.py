"""Reading a list of plain records that `torch.save` wrote, without running any code."""

import codecs
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

# pandas and NumPy leave their own strings and numbers in the records. NumPy 1 had another name.
_SCALAR: Any = np.int64().__reduce__()[0]
_PLAIN_GLOBALS = {
    ("numpy._core.multiarray", "scalar"): _SCALAR,
    ("numpy.core.multiarray", "scalar"): _SCALAR,
    ("numpy", "dtype"): np.dtype,
    ("_codecs", "encode"): codecs.encode,
    ("collections", "OrderedDict"): OrderedDict,
}
_HEADER_PICKLES = 3
"""Before torch 1.6, a file began with a magic number, a version and a note of the system."""


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_GLOBALS:
            raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
        return _PLAIN_GLOBALS[module, name]


def load_records(path: Path) -> Any:
    """Return the lists, dictionaries, text and numbers in a file of either of torch's formats.

    The published benchmarks have the older one, which torch 2.16 loads only by running its code.
    """
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            name = next(each for each in archive.namelist() if each.endswith("/data.pkl"))
            with archive.open(name) as content:
                return _PlainUnpickler(content).load()
    with path.open("rb") as file:
        for _ in range(_HEADER_PICKLES):
            _PlainUnpickler(file).load()
        return _PlainUnpickler(file, encoding="utf-8").load()
