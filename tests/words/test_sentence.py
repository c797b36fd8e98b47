import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from czsl_core import UserError

NAMES = ["red", "navy blue", "shirt"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """The folder of a tiny sentence encoder, and the mean of its token vectors for NAMES."""
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "navy", "blue", "shirt"]
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "intermediate_size": 16}
    torch.manual_seed(0)
    model = BertModel(BertConfig(vocab_size=len(words), num_attention_heads=2, **sizes)).eval()
    plain, folder = tmp_path_factory.mktemp("bert"), tmp_path_factory.mktemp("encoder")
    model.save_pretrained(plain)
    tokenizer.save_pretrained(plain)
    SentenceTransformer(str(plain), device="cpu").save(str(folder), create_model_card=False)
    with torch.no_grad():
        each = [model(**tokenizer(name, return_tensors="pt"))[0].mean(1) for name in NAMES]
    return folder, torch.cat(each)


def without(encoder, folder, weight):
    shutil.copytree(encoder[0], folder)
    kept = load_file(encoder[0] / "model.safetensors")
    save_file({k: v for k, v in kept.items() if weight not in k}, folder / "model.safetensors")
    return str(folder)


def test_vectors_are_the_models_own_and_leave_the_seed_alone(encoder, vectors):
    state = torch.manual_seed(5).get_state()
    torch.testing.assert_close(vectors("sentence", NAMES, name=str(encoder[0])), encoder[1])
    assert torch.equal(torch.get_rng_state(), state)


def test_the_default_comes_from_the_hubs_cache_or_says_how_to_give_a_copy(
    encoder, vectors, hub_cache
):
    with pytest.raises(UserError, match=r"all-MiniLM-L6-v2.*--words sentence:FOLDER"):
        vectors("sentence", NAMES)
    place = hub_cache("sentence-transformers/all-MiniLM-L6-v2")
    shutil.copytree(encoder[0], place, dirs_exist_ok=True)
    torch.testing.assert_close(vectors("sentence", NAMES), encoder[1])


def test_missing_weights_are_refused_unless_nothing_reads_them(encoder, vectors, tmp_path):
    unread = without(encoder, tmp_path / "a", "pooler")
    torch.testing.assert_close(vectors("sentence", NAMES, name=unread), encoder[1])
    with pytest.raises(UserError, match="lacks some weights"):
        vectors("sentence", NAMES, name=without(encoder, tmp_path / "b", "word_embeddings"))


def test_names_that_it_cannot_tell_apart_are_reported(encoder, vectors, caplog):
    vectors("sentence", ["red", "red", "shirt"], name=str(encoder[0]))
    assert "apart" not in caplog.text
    vectors("sentence", ["red", "赤", "青"], name=str(encoder[0]))
    assert "'赤' = '青'" in caplog.text
    with pytest.raises(UserError, match="cannot tell these names apart"):
        vectors("sentence", ["赤", "青"], name=str(encoder[0]))


def test_a_wrong_folder_is_named(vectors, tmp_path):
    with pytest.raises(UserError, match="There is no folder"):
        vectors("sentence", NAMES, name=str(tmp_path / "nowhere"))
    with pytest.raises(UserError, match="Cannot load a sentence encoder"):
        vectors("sentence", NAMES, name=str(tmp_path))


@pytest.mark.parametrize(
    "name",
    ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json", "tokenizer_config.json"],
)
def test_a_partly_downloaded_encoder_is_refused(name, encoder, vectors, hub_cache):
    place = hub_cache("sentence-transformers/all-MiniLM-L6-v2")
    shutil.copytree(encoder[0], place, dirs_exist_ok=True)
    (place / name).unlink()
    with pytest.raises(UserError, match=f"lacks {name[:8]}"):
        vectors("sentence", ["red", "blue"])
