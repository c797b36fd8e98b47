"""A row's answers, from its photos and from the labels that it has."""

from collections import Counter

import pandas as pd
from pytest import approx

import kit
import shop
from tagging import label_probabilities, write


def test_a_given_label_decides_among_the_pairs(run, photos):
    frame = pd.DataFrame(
        {"image": photos[:1] * 3, "Shape": ["star", "circle", "hexagon"]}, [7, 5, 5]
    )
    found = run.predict(frame)
    assert found[frame.columns].equals(frame) and found["predicted Shape"].equals(frame["Shape"])
    for place, only in enumerate(["star", "circle", None]):  # One that the run lacks says nothing.
        [(name, probability)] = label_probabilities(
            run, photos[0], "attribute", object=only
        ).most_common(1)
        row = found.iloc[place]
        assert (row["predicted Shade"], row["Shade probability"]) == (
            name,
            approx(probability, abs=1e-5),
        )


def test_photos_alone_are_accepted_as_predict_accepts_them(run):
    paths = list(shop.splits(run))
    found, answers = (
        run.predict(pd.DataFrame({"photo": paths}), accept=0.2),
        run.predict(paths, accept=0.2),
    )
    assert found["Shade accepted"].tolist() == [each.accepted.attribute for each in answers]
    assert found["Shape accepted"].tolist() == [each.accepted.object for each in answers]
    assert set(found["Shade accepted"]) == {True, False}


def test_views_get_the_mean_of_their_probabilities(run, photos, tmp_path):
    views = [a.image for a in run.predict(photos) if a.familiar][:3]
    rows = [
        ["sku", "image"],
        ["A", views[0]],
        ["B", " | ".join(views)],
        ["A", "gone.png"],
        ["A", ", ".join(views[1:])],
    ]
    found = run.predict_table(write(tmp_path / "in.csv", rows))
    [(name, total)] = sum(
        (label_probabilities(run, view, "attribute") for view in views), Counter()
    ).most_common(1)
    assert [(e["predicted Shade"], e["Shade probability"]) for e in found] == [
        (name, approx(total / 3, abs=1e-5))
    ] * 4
    alone = run.predict_table(tmp_path / "in.csv", group_column="none")
    assert alone[0]["Shade probability"] != found[0]["Shade probability"]
    assert alone[2]["predicted Shade"] is None


def test_each_attribute_column_gets_its_answer(photos, tmp_path):
    frame = pd.DataFrame(kit.rows()).assign(size=lambda f: [f"size{i % 3}" for i in f.index])
    frame["image"] = [kit.table().parent / each for each in frame["image"]]
    run = kit.train(tmp_path, data=frame, attribute_columns=["attribute", "size"], epochs=1)
    found = run.predict(pd.DataFrame({"image": photos[:2], "size": [None, "size1"]}))
    best = run.predict(photos[0])[0].attributes["size"]
    assert found["predicted size"].tolist() == [best.name, "size1"]
    assert found["size probability"][0] == approx(best.probability, abs=0.05)
    assert found["attribute source"].tolist() == ["photo"] * 2
