"""CoT as plain torch: layers and functions that take sizes and tensors, for any training loop.

The equations are those of Kim et al., *Hierarchical Visual Primitive Experts for Compositional
Zero-Shot Learning* (ICCV 2023). MAA is the paper's minority attribute augmentation. In shapes, B is
the batch size, and W the width of the space in which photos and labels are compared.
"""

from czsl_cot.nn.attention import GuidedAttention
from czsl_cot.nn.blending import blend, blend_loss
from czsl_cot.nn.experts import AttributeExpert, ObjectExpert, attribute_embedding
from czsl_cot.nn.sampler import MinoritySampler

__all__ = [
    "AttributeExpert",
    "GuidedAttention",
    "MinoritySampler",
    "ObjectExpert",
    "attribute_embedding",
    "blend",
    "blend_loss",
]
