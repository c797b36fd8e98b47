"""DeFA as plain torch: layers and functions that take sizes and tensors, for any training loop.

The equations are those of Zhang et al., *Learning by Imagining: Debiased Feature Augmentation for
Compositional Zero-Shot Learning*. In shapes, B is the batch size, W the width of the space in which
photos and labels are compared, A the number of attributes and O the number of objects. Each loss
has one value per sample, so take its mean.
"""

from czsl_defa.nn.cartesian import CartesianPairs, cartesian_loss, cartesian_pairs
from czsl_defa.nn.frequency import frequency_weights
from czsl_defa.nn.fusion import FusionNetwork
from czsl_defa.nn.losses import (
    disentanglement_loss,
    disentanglement_probability_loss,
    reconstruction_loss,
)
from czsl_defa.nn.projector import Projector
from czsl_defa.nn.token_attention import TokenAttention, attend_together

__all__ = [
    "CartesianPairs",
    "FusionNetwork",
    "Projector",
    "TokenAttention",
    "attend_together",
    "cartesian_loss",
    "cartesian_pairs",
    "disentanglement_loss",
    "disentanglement_probability_loss",
    "frequency_weights",
    "reconstruction_loss",
]
