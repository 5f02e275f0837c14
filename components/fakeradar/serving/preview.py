"""Convert part of a file that a browser cannot play. A subprocess does it, to isolate decoder crashes and hangs."""

import io
import subprocess
import sys
from typing import NamedTuple

from PIL import Image

from fakeradar.video.encode import write_video
from fakeradar.video.playback import render_frames
from fakeradar.video.source import open_video
from fakeradar.video.types import VideoDecodeError

PREVIEW_SECONDS = 12
_VIDEO_SIDE, _IMAGE_SIDE = 960, 2048
_CONVERSION_TIMEOUT = 120


class Preview(NamedTuple):
    content: bytes
    media_type: str


def create_preview(path: str, start: float) -> Preview:
    """Return a photo as JPEG, or PREVIEW_SECONDS of a video from `start` seconds as silent H.264."""
    command = [sys.executable, "-Pm", __name__, path, str(start)]
    try:
        content = subprocess.run(command, capture_output=True, check=True, timeout=_CONVERSION_TIMEOUT).stdout
    except subprocess.SubprocessError as error:
        raise VideoDecodeError("The file could not be converted for this browser.") from error
    return Preview(content, "image/jpeg" if content.startswith(b"\xff\xd8") else "video/mp4")


def _encode_preview(path: str, start: float) -> bytes:
    reader, output = open_video(path, threads=2)[0], io.BytesIO()
    if reader.facts.is_still:
        Image.fromarray(next(render_frames(reader, 0, PREVIEW_SECONDS, _IMAGE_SIDE))).save(output, "JPEG", quality=95)
    else:
        write_video(output, render_frames(reader, start, PREVIEW_SECONDS, _VIDEO_SIDE), preset="superfast")
    return output.getvalue()


if __name__ == "__main__":
    sys.stdout.buffer.write(_encode_preview(sys.argv[1], float(sys.argv[2])))
