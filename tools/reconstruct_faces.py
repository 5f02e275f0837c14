"""Write a data set of a workspace's real faces, with fakes that a latent diffusion model's autoencoder reconstructs.

Recent talking-head generators repaint the whole face through such an autoencoder, and leave no blending seam.
This script needs `diffusers`, which FakeRadar does not install.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from diffusers import AutoencoderKL
from PIL import Image

from fakeradar.common.files import write_atomically
from fakeradar.common.progress import track_progress
from fakeradar.models.network import to_input_tensor
from fakeradar.rendering.tables import write_table
from fakeradar.video.types import CROP_SIZE
from fakeradar.workspace.outputs import open_clip_store, read_extracted_videos
from fakeradar.workspace.paths import Workspace

AUTOENCODER = "stabilityai/sd-vae-ft-mse"
# Side of the face crop in the autoencoder. A smaller face gets stronger artifacts.
RESOLUTIONS = (128, 160, 192)
VALIDATION_COUNT = 10


@torch.no_grad()
def reconstruct_image(autoencoder: AutoencoderKL, image: Image.Image) -> Image.Image:
    pixels = to_input_tensor(torch.from_numpy(np.array(image)))[None] * 2 - 1
    output = (autoencoder(pixels).sample[0].clamp(-1, 1) + 1) * 127.5
    return Image.fromarray(output.round().byte().movedim(0, -1).numpy())


def save_crop(path: Path, image: Image.Image) -> None:
    with write_atomically(path) as temporary_path:
        image.resize((CROP_SIZE, CROP_SIZE)).save(temporary_path, "PNG")


def write_dataset(workspace_directory: Path, output_directory: Path, fake_count: int) -> None:
    """Reconstruct `fake_count` training faces and the validation faces. Existing fakes are kept."""
    workspace, autoencoder = Workspace(workspace_directory.resolve()), AutoencoderKL.from_pretrained(AUTOENCODER)
    store = open_clip_store(workspace)
    videos = read_extracted_videos(workspace).query("label == 'real' and status == 'ok'").sort_values("sha256")
    videos, rows = pd.concat([videos.query("split == 'train'"), videos.query("split == 'val'")[:VALIDATION_COUNT]]), []
    for index, (sha256, split) in track_progress(enumerate(videos[["sha256", "split"]].values), "Writing", len(videos)):
        image = Image.fromarray(store.read_clip(sha256, 0, 0)[0])
        real_path, fake_path = f"real/{index:04}.png", f"fake/{index:04}.png"
        if index < fake_count or split == "val":
            # The real face is resized too, so that resolution does not predict the label.
            image = image.resize((RESOLUTIONS[index % len(RESOLUTIONS)],) * 2)
            if not (output_directory / fake_path).exists():
                save_crop(output_directory / fake_path, reconstruct_image(autoencoder, image))
            rows.append((fake_path, "fake", "autoencoder", real_path, split))
        save_crop(output_directory / real_path, image)
        rows.append((real_path, "real", "", "", split))
    manifest = pd.DataFrame(rows, columns=["path", "label", "method", "source", "split"])
    write_table(output_directory / "manifest.csv", manifest.assign(face_crop="yes"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace_directory", type=Path, help="a workspace with extracted real faces")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--fake-count", type=int, default=180, help="about 5 CPU seconds each")
    write_dataset(**vars(parser.parse_args()))
