PAPER = "Zhang et al., Learning by Imagining: Debiased Feature Augmentation for CZSL"
