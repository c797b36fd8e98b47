"""The paper that the parts cite."""

PAPER = "Zhang et al., Learning by Imagining: Debiased Feature Augmentation for CZSL"
