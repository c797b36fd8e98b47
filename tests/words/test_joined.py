import pytest
import torch

from czsl_core import UserError, get_part, resolve


def vectors(spec):
    [choice] = resolve(words=spec).of_kind("words")
    return choice.cls(choice.options, None).vectors(["red", "car"])


def test_sources_stand_side_by_side_in_their_order(tmp_path):
    (file := tmp_path / "words.txt").write_text("red 1 2\ncar 3 4\n")
    random = get_part("words", "random")
    noise = random(random.Options(), None).vectors(["red", "car"])
    expected = torch.cat([torch.tensor([[1.0, 2], [3, 4]]), noise], 1)
    assert torch.equal(vectors(f"joined:glove:{file},random"), expected)


def test_a_misspelt_source_is_named():
    with pytest.raises(UserError, match=r"'randon' is no source of words\. Did you mean 'random'"):
        vectors("joined:random,randon")
