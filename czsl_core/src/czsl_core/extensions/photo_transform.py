"""The interface of random changes to training photos."""

from abc import ABC, abstractmethod

from PIL import Image
from torch import Tensor


class PhotoTransform(ABC):
    """Random augmentation of training photos. It depends only on the seed, epoch and photo."""

    changes_originals: bool = False
    """Whether `on_original` is called. Then resized photos are not cached."""
    changes_batches: bool = False
    """Whether `draw` and `apply` are called."""

    @abstractmethod
    def on_original(self, photo: Image.Image, epoch: int, index: int) -> Image.Image:
        """Return the photo of dataset row `index` with the changes that precede the resize."""

    @abstractmethod
    def draw(self, indices: list[int], epoch: int, shape: tuple[int, int]) -> Tensor:
        """Draw the random changes for a batch of resized photos.

        Args:
            indices: The photos' rows in the dataset.
            epoch: The current epoch.
            shape: The photos' height and width.

        Returns:
            The changes' parameters [B, ...] on the CPU, for `apply`.
        """

    @abstractmethod
    def apply(self, pixels: Tensor, changes: Tensor) -> Tensor:
        """Return uint8 pixels [B, H, W, 3] with the changes that `draw` gave, on their device."""
