import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from czsl_clip import prompt_cache, text_prompt

PAIRS = torch.tensor([[1, 1], [0, 2], [3, 0], [1, 1]])


@pytest.mark.parametrize("pair_prompts", [True, False])
def test_a_label_is_its_written_prompt_plus_shared_vectors(pair_prompts, part, reference):
    model, _, tokenizer = reference
    labels = part("labels", "residual-prompt", pair_prompts=pair_prompts)
    r_a, r_o = (table.data.normal_() for table in (labels.words.attributes, labels.words.objects))
    names = labels.context.attributes, labels.context.objects

    def t(*words):
        return F.normalize(model.encode_text(tokenizer(" ".join(["a photo of", *words]))))[0]

    for (a, o), found in zip(PAIRS, labels.pairs(PAIRS), strict=True):
        t_a, t_o = t(names[0][a]), t(names[1][o])
        written = t(names[0][a], names[1][o]) if pair_prompts else F.normalize(t_a + t_o, dim=0)
        assert_close(found, written + r_a[a] + r_o[o])
        assert_close(labels.primitives()[0][a], t_a + r_a[a])
        assert_close(labels.primitives()[1][o], t_o + r_o[o])


def test_with_many_pairs_the_seen_and_the_last_scored_are_kept(part, monkeypatch):
    expected = part("labels", "text-prompt").pairs(PAIRS)
    monkeypatch.setattr(text_prompt, "_FEW_PAIRS", 0)
    labels, encoded = part("labels", "text-prompt"), []
    real = labels._encode
    monkeypatch.setattr(labels, "_encode", lambda v, p: encoded.append(len(p)) or real(v, p))
    for _ in range(2):
        labels.train().pairs(labels.context.seen_pairs)
        assert_close(labels.pairs(PAIRS[:3]), expected[:3])
        assert_close(labels.eval().pairs(PAIRS), expected)
    assert_close(labels.pairs(PAIRS.flip(0)), expected.flip(0))
    assert encoded == [2, 3, 4, 3, 4]


def test_slow_prompts_are_kept_on_disk_until_the_tower_changes(part, monkeypatch, tmp_path):
    monkeypatch.setenv("CZSL_CACHE", str(tmp_path))
    monkeypatch.setattr(prompt_cache, "WORTH_SECONDS", 0)

    def encoded(factor=1, **options):
        labels, counts = part("labels", "text-prompt", **options), []
        real = labels._encode
        monkeypatch.setattr(
            labels, "_encode", lambda v, p: counts.append(len(p)) or factor * real(v, p)
        )
        return labels.pairs(PAIRS), counts

    (first, cold), (second, warm) = encoded(), encoded()
    assert (cold, warm) == ([12], [1]) and first.equal(second)
    assert encoded(template="a drawing of")[1] == [12]
    assert_close(encoded(2)[0], 2 * first)
