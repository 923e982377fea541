"""A folder of images for each class, decoded as the endpoint decodes them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from anser_recipes.errors import BadInput, listed
from anser_recipes.job import say
from anser_recipes.source import Source

MAX_PIXELS = 50_000_000
_SUFFIXES = (".jpg", ".jpeg", ".png")


def classes_by_file(data: Source) -> dict[Path, str]:
    if data.root.is_file():
        raise BadInput(
            f"{data.root.name} is a file; give a folder that has a folder of images for each class"
        )
    paths = [it.relative_to(data.root) for it in data.files]
    if others := [it for it in paths if it.suffix.lower() not in _SUFFIXES]:
        say(f"Files left out, as they are not named .jpg, .jpeg or .png: {listed(others)}")
    images = [it for it in paths if it.suffix.lower() in _SUFFIXES]
    if misplaced := [it for it in images if len(it.parts) != 2]:
        raise BadInput(
            f"each image must lie directly in the folder of its class, which {misplaced[0]} does not"
        )
    return {data.root / it: it.parts[0] for it in images}


def pixels(path: Path, size: int) -> np.ndarray:
    """uint8 [size, size, 3]"""
    try:
        with Image.open(path, formats=["JPEG", "PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS:,} pixels")
            upright = ImageOps.exif_transpose(image)
            if upright.mode == "I;16":
                # Converting would clip 16 bits rather than scale them.
                upright = upright.point(lambda value: value / 257 + 0.5)
            return np.asarray(upright.convert("RGB").resize((size, size), Image.Resampling.BICUBIC))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadInput(f"cannot read {path.parent.name}/{path.name} as JPEG or PNG: {error}") from None
