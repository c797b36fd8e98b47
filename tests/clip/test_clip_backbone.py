import pytest
import torch
from torch.testing import assert_close

import tiny_clip
from czsl_core import UserError

VARIANTS = {
    "openai": tiny_clip.CONFIG,
    "mean-pooled": tiny_clip.config(
        {"pool_type": "avg", "final_ln_after_pool": True, "no_ln_pre": True, "ls_init_value": 0.5},
        {"proj_bias": True},
        quick_gelu=False,
        custom_text=True,
    ),
    "normalised-attention": tiny_clip.config({"qk_norm": True}, {"qk_norm": True}),
}


def pixels(size=tiny_clip.CONFIG["vision_cfg"]["image_size"]):
    return torch.randn(3, 3, size, size, generator=torch.Generator().manual_seed(0))


def states(backbone, images):
    found = [backbone.stem(images)]
    for index in range(len(backbone.blocks)):
        found.append(backbone.run_block(index, found[-1]))
    return found


def embed(backbone, images):
    return backbone.project(backbone.finish(states(backbone, images)[-1])[0])


@pytest.mark.parametrize("variant", VARIANTS)
def test_image_and_text_features_equal_open_clips(variant, open_backbone, part, tmp_path):
    folder = tiny_clip.save(tmp_path, model_config=VARIANTS[variant])
    backbone, (model, _, tokenizer) = open_backbone(folder), tiny_clip.reference(folder)
    assert_close(embed(backbone, pixels()), model.encode_image(pixels()), atol=1e-4, rtol=0)

    labels = part("labels", "text-prompt", backbone=backbone)
    expected = model.encode_text(tokenizer(["a photo of navy blue car", "a photo of red café"]))
    assert_close(labels.pairs(torch.tensor([[1, 0], [0, 2]])), expected, atol=1e-4, rtol=0)
    assert labels.temperature == pytest.approx(1 / model.logit_scale.exp().item())


def test_maps_equal_open_clips(backbone, reference):
    expected = reference[0].visual.forward_intermediates(pixels())["image_intermediates"]
    maps = [backbone.to_map(state) for state in states(backbone, pixels())[1:]]
    assert_close(maps, expected, atol=1e-4, rtol=0)
    assert (backbone.width, backbone.token_width, backbone.projected_width) == (48, 48, 40)


def test_another_image_size_equals_open_clips_and_keeps_the_digest(open_backbone, backbone):
    larger = open_backbone(tiny_clip.random_clip(), image_size=48)
    model, *_ = tiny_clip.reference(tiny_clip.random_clip(), force_image_size=48)
    assert_close(embed(larger, pixels(48)), model.encode_image(pixels(48)), atol=1e-4, rtol=0)
    assert (larger.preprocessing.size, larger.digest) == (48, backbone.digest)


def test_an_image_size_that_would_lose_an_edge_is_refused(open_backbone):
    with pytest.raises(UserError, match=r"--image-size (48|\d+ or \d+)"):
        open_backbone(tiny_clip.random_clip(), image_size=50)


def test_the_folders_own_preprocessing_is_used(open_backbone, tmp_path):
    given = {"mean": [0.5] * 3, "std": [0.25] * 3, "resize_mode": "squash"}
    found = open_backbone(tiny_clip.save(tmp_path, preprocessing=given)).preprocessing
    assert (found.mean, found.std, found.resize) == ((0.5,) * 3, (0.25,) * 3, "squash")


def test_each_attention_layer_is_its_third_of_the_fused_matrix(backbone, reference):
    fused, layers = reference[0].visual.transformer.resblocks[2].attn, backbone.attention_layers(2)
    joined = torch.cat([layers[role].weight for role in ("query", "key", "value")])
    assert torch.equal(joined, fused.in_proj_weight)
    assert torch.equal(layers["output"].weight, fused.out_proj.weight)


def test_lora_is_refused_where_attention_is_not_plain(open_backbone, tmp_path):
    backbone = open_backbone(
        tiny_clip.save(tmp_path, model_config=VARIANTS["normalised-attention"])
    )
    with pytest.raises(UserError, match="frozen or full"):
        backbone.attention_layers(0)


def test_the_digest_covers_the_text_tower(open_backbone, backbone, tmp_path):
    model, *_ = tiny_clip.reference(tiny_clip.random_clip())
    model.text_projection.data[0, 0] += 1
    assert open_backbone(tiny_clip.save(tmp_path, model)).digest != backbone.digest


def test_an_oblong_photo_gives_open_clips_features_and_maps(open_backbone):
    backbone = open_backbone(tiny_clip.random_clip(), image_size=48, image_height=24)
    model, *_ = tiny_clip.reference(tiny_clip.random_clip(), force_image_size=(24, 48))
    state = backbone.stem(photos := torch.randn(2, 3, 24, 48))
    theirs = model.visual.forward_intermediates(photos)
    for index, expected in enumerate(theirs["image_intermediates"]):
        state = backbone.run_block(index, state)
        assert_close(backbone.to_map(state), expected)
    assert_close(backbone.project(backbone.finish(state)[0]), theirs["image_features"])
    with pytest.raises(UserError, match="--image-size 48x24 or 48x32"):
        open_backbone(tiny_clip.random_clip(), image_size=48, image_height=30)
