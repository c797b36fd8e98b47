"""Small tables for a run to tag."""

import csv
import io
from collections import Counter

from pytest import approx

import kit


def tag(run, table, out, *flags, status=0):
    return kit.czsl(
        "predict", run.path, table, "--out", out, "--plugin", kit.TINY_PLUGIN, *flags, status=status
    )


def write(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def read(path, **dialect):
    return list(csv.reader(io.StringIO(path.read_bytes().decode(), newline=""), **dialect))


def tagged(run, tmp_path, header, rows, **flags):
    return run.predict_table(write(tmp_path / "in.csv", [header.split(","), *rows]), **flags)


def alone(run, photos, side="attribute"):
    """The probabilities that the photos get with no other row and no given label."""
    return [approx(getattr(each, side).probability, abs=1e-5) for each in run.predict(photos)]


def label_probabilities(run, photo, side, **flags):
    totals = Counter()
    for each in run.predict(photo, 99, **flags)[0].predictions:
        totals[getattr(each, side)] += each.probability
    return totals
