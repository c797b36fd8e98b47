"""The paper that the parts cite."""

PAPER = "Kim et al., Hierarchical Visual Primitive Experts for CZSL (ICCV 2023)"
