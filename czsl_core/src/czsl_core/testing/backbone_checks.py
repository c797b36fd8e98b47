"""Checks of what the core assumes of a backbone when it caches, resumes and tunes it."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from czsl_core.common.errors import UserError
from czsl_core.model.assembly import build_backbone
from czsl_core.parts.backbone import Backbone, Preprocessing, TextTower
from czsl_core.plugins.hooks import CONVOLUTIONAL, TEXT_TOWER
from czsl_core.testing.expecting import close, expect, expect_tensor
from czsl_core.testing.subject import Subject


def shapes(subject: Subject) -> None:
    backbone = build_backbone(subject.setups[""])
    expect(
        isinstance(getattr(backbone, "preprocessing", None), Preprocessing),
        "Set self.preprocessing = Preprocessing(size=context.image_size or 224) in __init__.",
    )
    expect(
        len(backbone.blocks) and set(backbone.blocks) <= set(backbone.modules()),
        "`blocks` must give one or more of the backbone's own submodules.",
    )
    states = _states(backbone, _pixels(backbone))
    for depth, state in enumerate(states):
        cells = backbone.to_map(state)
        sizes = {"B": 3, "channels": None, "rows": None, "columns": None}
        expect_tensor(f"`to_map` at depth {depth}", cells, None, False, **sizes)
    pooled, tokens = backbone.finish(states[-1])
    expect_tensor("The first result of `finish`", pooled, None, B=3, width=None)
    expect_tensor("The second result of `finish`", tokens, None, B=3, T=None, token_width=None)
    expect_tensor("The result of `project`", backbone.project(pooled), None, B=3, P=None)
    expect(
        (backbone.text is not None) == (TEXT_TOWER in subject.entry.registration.traits),
        "Register a backbone with the trait TEXT_TOWER if, and only if, it has a `text` tower.",
    )
    if backbone.text is not None:
        _check_text(backbone.text, backbone.projected_width)


def contract(subject: Subject) -> None:
    settings = subject.setups[""]
    backbone = build_backbone(settings)
    pixels = _pixels(backbone)
    states = _states(backbone, pixels)
    pooled = backbone.finish(states[-1].clone())[0]
    _states(backbone, pixels.flip(0, 3))  # Other photos overwrite anything that it keeps on self.
    resumed = [backbone.run_block(index, each.clone()) for index, each in enumerate(states[:-1])]
    pooled_again = backbone.finish(states[-1].clone())[0]
    expect(
        all(map(close, states[1:], resumed)) and close(pooled, pooled_again),
        "A step depends on more than the state that it is given. The cache resumes from that one "
        "tensor, so store nothing about a photo on self.",
    )
    layers = backbone.attention_layers(len(backbone.blocks) - 1)
    modules = set(backbone.modules())
    last_state = backbone.eval().run_block(len(states) - 2, states[-2].clone())
    expect(
        all(isinstance(layer, nn.Module) and layer in modules for layer in layers.values())
        and close(states[-1], last_state, 1e-3),
        "`attention_layers` must give layers of the block itself, and leave its output as it was.",
    )
    expect(
        not (layers and CONVOLUTIONAL in subject.entry.registration.traits),
        "It has attention layers, so remove the trait CONVOLUTIONAL, which rules out LoRA.",
    )
    size = 2 * backbone.preprocessing.size
    tuning = settings.config.tuning.model_copy(update={"image_size": size})
    config = settings.config.model_copy(update={"tuning": tuning})
    try:
        larger = build_backbone(replace(settings, config=config))
    except UserError:
        return
    expect(
        larger.preprocessing.size == size,
        "It ignores --image-size. Use context.image_size where it is set, or raise UserError.",
    )


def _pixels(backbone: Backbone) -> Tensor:
    return torch.randn(3, 3, *backbone.preprocessing.shape)


def _states(backbone: Backbone, pixels: Tensor) -> list[Tensor]:
    states = [backbone.stem(pixels.clone())]
    for index in range(len(backbone.blocks)):
        expect(
            isinstance(states[-1], Tensor) and len(states[-1]) == len(pixels),
            f"The state at depth {index} must be one tensor, with the batch first.",
        )
        block_input = states[-1].clone()
        states.append(backbone.run_block(index, block_input))
        expect(
            torch.equal(block_input, states[-2]),
            f"Block {index} changes its input in place, and a part may read that map. Leave out "
            "inplace=True on its first layer.",
        )
    return states


def _check_text(tower: TextTower, width: int) -> None:
    ids = torch.tensor(tower.tokenize("a photo of red shoes")).expand(2, -1)
    vectors = tower.token_vectors(ids)
    expect_tensor("The result of `text.token_vectors`", vectors, None, N=2, L=ids.shape[1], K=None)
    expect_tensor("The text tower's output", tower(vectors), None, N=2, projected_width=width)
    expect(tower.width == width, "`text.width` must be the width of what `project` gives.")
    states = tower.token_states(vectors)
    expect_tensor("The result of `text.token_states`", states, None, N=2, T=None, K=None)
    expect(
        close(tower(vectors), tower.project_states(states[:, -1]), 1e-3),
        "`text.project_states` must turn the last of `text.token_states` into the tower's output.",
    )
