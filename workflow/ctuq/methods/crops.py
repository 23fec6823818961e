"""Training on crops, which gives a small budget many more steps."""

import torch
from torch import Tensor


def random_crops(images: Tensor | list[Tensor], size: int | None) -> Tensor:
    """One size × size crop of each (C, H, W) image, mirrored at random; with None, the images."""
    if size is None:
        return images if isinstance(images, Tensor) else torch.stack(images)
    crops = []
    for image in images:
        room = max(image.shape[-1] - size, 0)
        # Corners reach a little past the border and are pulled back, or the border would rarely be seen.
        corner = torch.randint(-size // 8, room + size // 8 + 1, (2,)).clamp(0, room)
        top, left = corner.tolist()
        crop = image[:, top : top + size, left : left + size]
        flip_rows, flip_columns = torch.randint(2, (2,)).tolist()
        crops.append(crop.flip([1] * flip_rows + [2] * flip_columns))
    return torch.stack(crops)
