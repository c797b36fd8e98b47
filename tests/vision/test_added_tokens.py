"""Tokens that an attached module adds stay out of the feature maps."""

import pytest
import torch
from torch import nn

from czsl_core import BackboneContext, Needs, RunConfig, StoredRules
from czsl_core.model.extractor import FeatureExtractor
from czsl_core.testing.tiny import TinyVit


class Adding(nn.Module):
    def __init__(self, place):
        super().__init__()
        self.place = place

    def forward(self, tokens):
        place = tokens.shape[1] if self.place is None else self.place
        added = torch.full_like(tokens[:, :1], 7.0).repeat(1, 11, 1).cumsum(2)
        return torch.cat([tokens[:, :place], added, tokens[:, place:]], 1)


def maps(places, version=3):
    torch.manual_seed(0)
    backbone = TinyVit(TinyVit.Options(), BackboneContext()).eval()
    for place in places:
        backbone.attach(0, Adding(place))
    rules = StoredRules(map_version=version)
    extractor = FeatureExtractor(
        backbone, [Needs(depths=(1, 2), moments=(1,))], RunConfig(), rules
    ).eval()
    pixels = torch.randint(256, (2, *backbone.preprocessing.shape, 3), dtype=torch.uint8)
    return extractor.features(extractor.normalised(pixels))


@pytest.mark.parametrize("places", [[None], [0], [1], [None, 1]])
def test_maps_hold_the_patches_wherever_tokens_are_added(places):
    plain, added = maps([]), maps(places)
    torch.testing.assert_close(added.maps[1], plain.maps[1], atol=0.01, rtol=0.01)
    torch.testing.assert_close(added.moments[1], plain.moments[1], atol=0.01, rtol=0.01)
    assert added.maps[2].shape == plain.maps[2].shape


def test_an_earlier_run_keeps_the_maps_that_it_was_trained_on():
    assert maps([None], version=2).maps[1].max() >= 7 > maps([None]).maps[1].max()
