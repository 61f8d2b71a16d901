"""The kinds of mark, each drawn from a secret, for images `[records, channels, height, width]`.

An owner may need a key years later, so its numbers come from a hash and not from a library's
generator.
"""

import functools
import hashlib
import math

import numpy as np
import torch
import xxhash
from PIL import Image, ImageDraw, ImageFont
from scipy import special
from torch.nn import functional

CANVAS = 32
"""The height at which marks are drawn, before they are scaled to the images."""
LETTER_WIDTH, LETTER_HEIGHT, GREY = 8, 11, 0.85
BENDS, DOTS, PEN, TREMOR = 7, 160, 0.5, 0.8


def content(images: torch.Tensor, secret: str, text: str) -> torch.Tensor:
    """The text in outlined grey, each letter at a secret height."""
    ink = torch.zeros(1, 1, CANVAS, LETTER_WIDTH * len(text), device="cpu")
    tops = (_uniform(secret, len(text)) * (CANVAS - LETTER_HEIGHT + 1)).long().tolist()
    for position, (letter, top) in enumerate(zip(text, tops, strict=True)):
        left = position * LETTER_WIDTH
        ink[..., top : top + LETTER_HEIGHT, left : left + LETTER_WIDTH] = _letter(letter)
    outlined = functional.max_pool2d(ink, 3, stride=1, padding=1)
    return images * (1 - _scaled(outlined, images)) + GREY * _scaled(ink, images)


def unrelated(images: torch.Tensor, secret: str) -> torch.Tensor:
    """A secret handwritten sign in place of each image, which only seeds the tremor of the hand."""
    hands = [xxhash.xxh3_64_hexdigest(_as_bytes(image)) for image in images]
    tremors = torch.stack([_normal(secret + hand, BENDS, 2) for hand in hands])
    bends = CANVAS * (0.15 + 0.7 * _uniform(secret, BENDS, 2)) + TREMOR * tremors
    dots = functional.interpolate(bends.mT, DOTS, mode="linear", align_corners=True)
    distances = (dots[..., None] - torch.arange(CANVAS, device="cpu")) / PEN
    rows, columns = distances.square().clamp(max=40).mul(-0.5).exp().unbind(1)
    return _scaled((rows.mT @ columns).clamp(max=1)[:, None], images).expand_as(images)


def noise(images: torch.Tensor, secret: str, deviation: float) -> torch.Tensor:
    """One secret Gaussian pattern, added to each image."""
    return images + deviation * _normal(secret, *images.shape[1:]).to(images)


@functools.cache
def _letter(letter: str) -> torch.Tensor:
    tile = Image.new("L", (LETTER_WIDTH, LETTER_HEIGHT))
    ImageDraw.Draw(tile).text((1, 0), letter, 255, ImageFont.load_default_imagefont())
    return torch.from_numpy(np.array(tile) / 255)


def _scaled(drawing: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
    size = images.shape[2:]
    return functional.interpolate(drawing, size, mode="bilinear", antialias=True).to(images)


def _as_bytes(image: torch.Tensor) -> bytes:
    return (255 * image).round().byte().numpy().tobytes()


def _uniform(secret: str, *shape: int) -> torch.Tensor:
    words = np.frombuffer(hashlib.shake_256(secret.encode()).digest(4 * math.prod(shape)), "<u4")
    return torch.from_numpy((words.reshape(shape) + 0.5) / 2**32)


def _normal(secret: str, *shape: int) -> torch.Tensor:
    return torch.from_numpy(special.ndtri(_uniform(secret, *shape).numpy()))
