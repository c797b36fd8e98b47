"""Each label's precision and recall on a shop's other table."""

from collections import Counter

import pandas as pd
from pytest import approx

import kit


def test_evaluate_and_compare_give_each_labels_precision_and_recall(run, tmp_path):
    other = pd.read_csv(path := kit.demo.draw(tmp_path, photos=240, size=32, seed=1)).drop(
        columns="split"
    )
    other = other.rename(columns={"attribute": "Shade", "object": "Shape"})
    other.loc[:9, "Shade"] = "teal"
    other.to_csv(path, index=False)
    answers, flags = (
        run.predict([tmp_path / each for each in other["image"]]),
        ("--data", path, "--plugin", kit.TINY_PLUGIN),
    )
    evaluated = kit.czsl_json("evaluate", run.path, *flags)["test"]["open"]["calibration"]["labels"]
    [compared] = kit.czsl_json("compare", run.path, *flags)["labels"].values()
    for found, said in (
        (evaluated, [each.attribute.name for each in answers]),
        (compared, [each.predictions[0].attribute for each in answers]),
    ):
        label = Counter(said).most_common(1)[0][0]
        is_said, is_true = pd.Series(said) == label, other["Shade"] == label
        own = found["attribute"][label]
        assert own["precision"] == approx(100 * is_true[is_said].mean(), abs=0.01)
        assert own["recall"] == approx(100 * is_said[is_true].mean(), abs=0.01)
        assert found["attribute"]["teal"] == {"photos": 10, "precision": None, "recall": 0, "f1": 0}
    assert all(
        "teal" in kit.czsl(command, run.path, *flags).stdout for command in ("evaluate", "compare")
    )
