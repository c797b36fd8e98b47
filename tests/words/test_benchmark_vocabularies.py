"""The papers' recipes find a vector for each label of their own benchmarks."""

import gzip

import pytest
import torch

import czsl_core
from czsl_core import UserError, plain_name


def vectors(recipe, labels, file):
    (choice,) = czsl_core.resolve(recipe, words=file).of_kind("words")
    return choice.cls(choice.options, None).vectors([plain_name(label) for label in labels])


@pytest.fixture
def files(shared):
    return shared / "benchmark-files"


def test_ut_zappos_needs_its_recipes_stand_in(files):
    lists = files.glob("ut-zappos/compositional-split-natural/*_pairs.txt")
    labels = {label for each in lists for label in each.read_text().split()}
    glove = files / "glove.6B.300d.subset.txt"
    assert vectors("defa-ut-zappos", labels, glove).shape == (16 + 12, 300)
    with pytest.raises(UserError, match="these names: 'nubuck'"):
        vectors("defa-mit-states", labels, glove)


@pytest.mark.parametrize("recipe", ["defa-mit-states", "cot-mit-states"])
def test_mit_states_needs_none(recipe, files):
    lines = gzip.decompress((files / "mit-states/images.txt.gz").read_bytes()).decode().splitlines()
    labels = {label for line in lines for label in line.rsplit(" ", 2)[1:]}
    assert vectors(recipe, labels, files / "glove.6B.300d.subset.txt").shape == (115 + 245, 300)


@pytest.mark.parametrize("recipe", ["defa-cgqa", "cot-cgqa"])
def test_cgqas_labels_are_looked_up_as_they_are_spelt(recipe, files, tmp_path):
    """The real rows at hand do not cover C-GQA, so each label gets a row of its own here."""
    records = torch.load(files / "cgqa/metadata_open_vocab_cgqa.t7", weights_only=True)
    labels = sorted({record[key] for record in records for key in ("attr", "obj")})
    (tmp_path / "v.txt").write_text("".join(f"{x} {i} 1\n" for i, x in enumerate(labels)))
    assert vectors(recipe, labels, tmp_path / "v.txt")[:, 0].tolist() == [*range(len(labels))]


def test_the_stand_ins_of_ut_zappos_and_vaw_czsl(tmp_path):
    (file := tmp_path / "v.txt").write_text("photo 1 0\ntaking 3 2\ngrainy 0 4\nleather 2 0\n")
    assert vectors("cot-vaw-czsl", ["selfie", "taking_selfie"], file).tolist() == [[1, 0], [2, 1]]
    assert vectors("defa-ut-zappos", ["Nubuck"], file).tolist() == [[1, 2]]
