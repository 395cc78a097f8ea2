"""Copies an image from stdin to stdout, as a PNG or JPEG within MAX_BYTES.

It runs in a jail, as `python3 -c SOURCE MAX_BYTES MAX_PIXELS`.
"""

import io
import sys
from importlib import import_module
from typing import Any

SIDE = 1568  # models see no more detail than this


def encode(image: Any, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def load(data: bytes, max_pixels: int) -> Any:
    """The image in RGB on white, turned upright, and at most SIDE each way."""
    try:
        pillow: Any = import_module("PIL.Image")
    except ImportError:
        sys.exit("the package pillow is not installed")
    pillow.MAX_IMAGE_PIXELS = None
    image = pillow.open(io.BytesIO(data))
    if image.width * image.height > max_pixels:
        sys.exit(f"{image.width}x{image.height} is too many pixels for the session's memory_mb")
    if image.mode.startswith("I"):  # 16 bits a pixel, which convert() would clip
        image = image.convert("I").point(lambda value: value * (1 / 256))
    if image.mode != "RGBA":
        image = image.convert("RGBA")
    image.thumbnail((SIDE, SIDE), pillow.LANCZOS)
    image = import_module("PIL.ImageOps").exif_transpose(image)
    page = pillow.new("RGB", image.size, "white")
    page.paste(image, mask=image)
    return page


def shrink(image: Any, max_bytes: int) -> bytes:
    data = encode(image, "PNG", compress_level=3)
    while len(data) > max_bytes:
        data = encode(image, "JPEG", quality=85)
        image = image.resize([max(1, side * 4 // 5) for side in image.size])
    return data


if __name__ == "__main__":
    original = load(sys.stdin.buffer.read(), max_pixels=int(sys.argv[2]))
    sys.stdout.buffer.write(shrink(original, max_bytes=int(sys.argv[1])))
