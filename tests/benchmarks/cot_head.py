"""CoT's experts, forward and backward, on maps of ViT-B's size from a frozen backbone."""

import torch
from synthetic import labels_only, model_of
from timing import show_ratio, side_by_side

from czsl_core import Features


def experts_and_features(batch, side):
    _, model = model_of(labels_only(4, 4, 8, 4, 8), 300, encoder="cot-experts")
    experts = model.parts["encoder/cot-experts"]
    maps = {depth: torch.randn(batch, 768, side, side) for depth in experts.depths}
    return experts, Features(pooled=torch.randn(batch, 768), maps=maps)


def ours(experts, features):
    return gradients(experts, experts(features).attribute)


def plain(experts, features):
    """Eq. 3 to 7 as printed: U and A are made whole."""
    guide, pooled = experts.object_expert(features.pooled), []
    for depth, attention in zip(experts.depths, experts.attentions, strict=True):
        z = features.maps[depth]
        u = torch.cat([guide[..., None, None].expand(-1, -1, *z.shape[2:]), z], 1)
        channel = attention.channel(u.mean((2, 3))).sigmoid()[..., None, None]
        spatial = attention.spatial(u.mean(1, keepdim=True)).sigmoid()
        pooled.append((z + spatial * channel * z).mean((2, 3)))
    return gradients(experts, experts.attribute_expert(torch.cat(pooled, 1)))


def gradients(part, output):
    return output, *torch.autograd.grad(output.square().mean(), list(part.parameters()))


def main():
    given = experts_and_features(128, 14)
    times = side_by_side(lambda: ours(*given), lambda: plain(*given))
    show_ratio("CoT's head, batch 128", *times, target=3)


if __name__ == "__main__":
    main()
