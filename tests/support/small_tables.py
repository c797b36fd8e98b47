"""Tables of a few rows, written to the working folder and read without their photos."""

import json
from pathlib import Path

import pandas as pd

from czsl_core import DataSettings, scan_data
from czsl_data import Filler, read_catalogue, write_table
from czsl_data.loading.reading import read_records


def records(content, name="t.csv", **settings):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return read_records(DataSettings(path=name, **settings))


def read(*arguments, **settings):
    found = records(*arguments, **settings)
    return [
        " ".join(each) for each in zip(found.images, found.attributes, found.objects, strict=True)
    ]


def table(*rows, header="image,attribute,object"):
    return pd.DataFrame(rows, columns=header.split(",")).to_csv(index=False)


def filled(name, answers, out=None, **flags):
    """Fill a table, whose rows have the accepted `answers` "ATTRIBUTE/OBJECT", into out.SUFFIX.

    The run was trained on the columns `color` and `type`. Returns the counts.
    """
    rows = ["a.jpg", "red", "mug"], ["b.jpg", "green", "cap"]
    Path("trained.csv").write_text(table(*rows, header="image,color,type"))
    trained = scan_data(DataSettings(path="trained.csv")).dataset
    catalogue = read_catalogue(Path(name), DataSettings(path=name, **flags), trained, flags)
    accepted = {"attribute": [], "object": []}
    for answer in answers:
        for labels, label in zip(accepted.values(), answer.split("/"), strict=True):
            labels.append([label] if label else [])
    edits, counts = Filler(catalogue).fill(accepted)
    write_table(edits, Path(out or f"out{Path(name).suffix}"))
    return counts
