"""What czsl_baselines registers."""

from pathlib import Path

from czsl_core import Registration, hookimpl, register_files

CZSL_SHIPPED = True

_PARTS = {
    "labels": {
        "classifiers": (
            "visual_product.classifiers:Classifiers",
            "A free vector per attribute and object.",
        ),
        "operators": ("operators.labels:Operators", "Attributes are matrices that act on objects."),
        "graph": ("cge.graph:Graph", "Convolutions over all labels, held-out pairs included."),
        "word-pair": ("tmn.labels:WordPair", "A pair's two word vectors, side by side."),
        "oadis": ("oadis.labels:LinearWords", "Linear maps of word vectors, with dropout."),
        "cape": ("cape.propagation:Propagation", "Each pair attends to the seen pairs."),
        "cape-held-out": (
            "cape.propagation:HeldOutPropagation",
            "`cape`, told the held-out pairs.",
        ),
        "canet": ("canet.labels:VectorMlp", "Free vectors, and an MLP over both for a pair."),
        "dlm": ("dlm.labels:ObjectConditioned", "The object's word gates the attribute's."),
        "prolt": ("prolt.labels:SeparateWords", "Separate word vectors for pairs and primitives."),
        "dfsp": ("dfsp.labels:AttendedPrompt", "Prompts, with self-attention over their tokens."),
        "plid": ("plid.labels:DescribedPrompt", "Prompts that attend to a pair's descriptions."),
        "rapr": ("rapr.labels:TwoTables", "Prompts with other words for pairs and primitives."),
    },
    "encoder": {
        "rapr": ("rapr.encoder:Projectors", "One more block on the last tokens, for each path."),
        "troika": ("troika.encoder:Troika", "Adapters in the backbone, and three branches."),
        "symnet": ("symnet.encoder:SharedLinear", "One linear embedding for both primitives."),
        "kg-sp": ("kg_sp.encoder:RectifiedMlp", "An MLP and a ReLU for each primitive."),
        "padded": ("tmn.encoder:Padded", "The global feature itself, padded with zeros."),
        "scen": ("scen.encoder:Siamese", "A shared MLP, and another for each primitive."),
        "oadis": ("oadis.encoder:Cells", "Embeds each cell of the last map, and their mean."),
        "canet": ("canet.encoder:SmallStartHeads", "An MLP per path, which may start small."),
        "prolt": ("prolt.encoder:WidePrimitiveHeads", "An MLP per path, wider for the primitives."),
        "dlm": ("dlm.encoder:DynamicConvolution", "A kernel that the photo's style mixes."),
        "dfsp": ("dfsp.encoder:DecomposedFusion", "Image tokens attend to the primitives' text."),
        "plid": ("plid.encoder:ViewAttention", "A photo attends to its crops."),
        "cluspro": ("cluspro.encoder:TwoStage", "Adapters, and two stages for each primitive."),
        "cams": ("cams.encoder:GatedQueries", "Adapters, gated queries and three branches."),
    },
    "tuner": {
        "adapters": ("tuners.adapters:Adapters", "Troika's bottlenecks in the image tower."),
        "text-adapters": ("tuners.adapters:TextAdapters", "The same, in the text tower."),
        "visual-prompts": (
            "tuners.visual_prompts:VisualPrompts",
            "Learnt tokens, deep or shallow.",
        ),
    },
    "evaluator": {"mac": ("mac.evaluator:Mac", "MAC's metrics, for several attributes a photo.")},
    "scorer": {
        "product": (
            "visual_product.product:Product",
            "The pair's logit plus p(attribute) · p(object).",
        ),
        "tmn": ("tmn.scorer:ModularNetwork", "A network of modules that each label wires."),
        "symnet": (
            "symnet.scorer:MovingDistance",
            "How far adding and removing an attribute move.",
        ),
        "canet": ("canet.scorer:ConditionalAttributes", "Attributes depend on the photo's object."),
        "dlm": ("dlm.scorer:StyleAttention", "Pairs attend to the photo's style."),
    },
    "loss": {
        "triplet": (
            "operators.triplet:Triplet",
            "The true label must beat each other by a margin.",
        ),
        "operator-rules": ("operators.rules:OperatorRules", "Regularises `operators`."),
        "sampled-softmax": ("tmn.sampled_softmax:SampledSoftmax", "Against drawn wrong pairs."),
        "symmetry": ("symnet.symmetry:Symmetry", "Regularises the scorer `symnet`."),
        "feasibility-margin": (
            "compcos.margin:FeasibilityMargin",
            "Among all pairs, with margins.",
        ),
        "scen": ("scen.contrast:PartnerContrast", "Triplets with photos that share one primitive."),
        "related-smoothing": ("prolt.smoothing:RelatedSmoothing", "Smooths over related pairs."),
        "dfsp": ("dfsp.decomposed:DecomposedLogits", "Pair logits, averaged per primitive."),
        "plid": ("plid.distribution:DistributionMargin", "Margins from descriptions' spread."),
        "cluspro": ("cluspro.prototypes:Prototypes", "Several prototypes for each primitive."),
        "retrieval-memory": ("rapr.memory:RetrievalMemory", "Mixes in similar training photos."),
    },
    "augmenter": {
        "mixup": ("mixing.mixup:Mixup", "Blends two photos' pixels."),
        "cutmix": ("mixing.cutmix:CutMix", "Pastes a box of one photo into another."),
        "manifold-mixup": ("mixing.manifold_mixup:ManifoldMixup", "Blends hidden states."),
        "oadis": ("oadis.affinity:Affinity", "Composes what two partners share, and what differs."),
        "oadis-held-out": ("oadis.affinity:HeldOutAffinity", "`oadis`, told the held-out pairs."),
    },
    "debiaser": {
        "logit-adjust": (
            "logit_adjustment.debiaser:LogitAdjust",
            "Adds log priors to training logits.",
        ),
        "prolt": ("prolt.prior:PrimitivePrior", "Adds a prior from the primitives' classifiers."),
    },
    "filter": {
        "compcos": ("compcos.feasibility:LearntFeasibility", "`nearest-seen`, on learnt labels."),
        "kg-sp": ("kg_sp.feasibility:WordCosine", "The cosine of a pair's two word vectors."),
    },
    "adaptation": {
        "tomcat": ("tomcat.accumulation:Tomcat", "Moves the pairs' embeddings after each photo."),
    },
}

_NEEDS = {
    ("labels", "dfsp"): ("czsl_clip",),
    ("labels", "plid"): ("czsl_clip",),
    ("labels", "rapr"): ("czsl_clip",),
    ("loss", "feasibility-margin"): ("czsl_words",),
    ("filter", "compcos"): ("czsl_words",),
}
"""The parts that wrap a part of another package."""


@hookimpl
def czsl_register() -> list[Registration]:
    registrations = []
    for kind, parts in _PARTS.items():
        for name, (target, summary) in parts.items():
            needs = _NEEDS.get((kind, name), ())
            target = f"czsl_baselines.{target}"
            registrations.append(Registration(kind, name, target, summary, needs=needs))
    for method in sorted(Path(__file__).parent.glob("*/__init__.py")):
        registrations += register_files(method.parent)
    return registrations
