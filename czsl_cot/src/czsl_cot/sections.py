"""The report section that shows where the attribute expert attends (Figure 5)."""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from matplotlib import colormaps
from PIL import Image
from torch import Tensor

from czsl_core import Section
from czsl_cot.experts import Experts

if TYPE_CHECKING:
    from czsl_report import Evidence, Page


class AttentionMaps(Section):
    """Overlays the spatial attention A_s (Eq. 4) on two photos of each featured object.

    It shows each depth and the product of the depths. The section appears in the report of any run
    that uses `cot-experts` with attention on.
    """

    title = "Attention maps"
    order = 85

    def write(self, evidence: "Evidence", page: "Page") -> None:
        if not evidence.uses(Experts):
            return
        (experts,) = evidence.run.parts("encoder").values()
        if not experts.attentions:
            return
        page.text(
            "The attribute expert's spatial attention at each depth of the backbone, and the "
            "product of the depths, over the photo as the backbone sees it. Each object is shown "
            "with two attributes, in photos drawn at random. Every map is stretched from its "
            "lowest value (dark) to its highest (bright), which stand under it: where those are "
            "close, the attention is nearly even, however vivid the picture."
        )
        order = torch.randperm(len(evidence.ids), generator=torch.Generator().manual_seed(0))
        ids = evidence.ids[order]
        for object_ in evidence.featured_objects:
            page.heading(evidence.objects[object_])
            photos = _two_attributes(evidence, ids[evidence.labels[ids, 1] == object_])
            if not photos:
                page.text("This split has no photo of it.")
                continue
            maps = experts.spatial_attention(evidence.features(torch.tensor(list(photos))))
            for row, (index, photo) in enumerate(photos.items()):
                own = {f"depth {depth}": cells[row].cpu() for depth, cells in maps.items()}
                if len(own) > 1:
                    own["product"] = product(list(own.values()))
                page.photo(photo, evidence.name(evidence.labels[index]))
                for name, cells in own.items():
                    span = f"{cells.min():.3g} to {cells.max():.3g}"
                    page.photo(overlay(photo, cells), f"{name}\n{span}")


def _two_attributes(evidence: "Evidence", ids: Tensor) -> dict[int, Image.Image]:
    """Return by id the first readable photo among `ids`, and the first with another attribute."""
    first = evidence.photos(ids, 1, as_input=True)
    if not first:
        return {}
    (first_id,) = first
    others = ids[evidence.labels[ids, 0] != evidence.labels[first_id, 0]]
    return first | evidence.photos(others, 1, as_input=True)


def product(maps: list[Tensor]) -> Tensor:
    """Multiply maps [H, W] of any sizes, after resizing them to the finest (Appendix C.5)."""
    size = max(each.shape for each in maps)
    return torch.stack([_resized(each, size) for each in maps]).prod(0)


def overlay(photo: Image.Image, cells: Tensor) -> Image.Image:
    """Draw a map [H, W] in colour over the photo in grey. A flat map gets the middle colour."""
    low, high = cells.min(), cells.max()
    levels = torch.full_like(cells, 0.5)
    if high - low > 1e-6 * high:
        levels = (cells - low) / (high - low)
    heat = colormaps["inferno"](_resized(levels, photo.size[::-1]).numpy(), bytes=True)
    return Image.blend(photo.convert("L").convert("RGB"), Image.fromarray(heat[..., :3]), 0.6)


def _resized(cells: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(cells[None, None], size, mode="bilinear")[0, 0]
