import zipfile
from typing import ClassVar

import numpy as np
from PIL import Image

from mlgauntlet.core.data import Data
from mlgauntlet.data.base import DataSource
from mlgauntlet.data.download import Download, fetch

PEOPLE, PHOTOS = 40, 10


class AttFaces(DataSource):
    """Ten 112×92 photos of each of 40 people, in turn (Olivetti Research Laboratory)."""

    name: ClassVar[str] = "att-faces"
    downloads = (
        Download(
            "https://www.cl.cam.ac.uk/research/dtg/attarchive/pub/data/att_faces.zip",
            "att_faces",
            "sha256:509d763bd2276aa054d260d7f1000e8be212738134f2f83d8ff13bc2adf1c8ec",
        ),
    )

    def read(self) -> Data:
        people = tuple(f"s{number + 1}" for number in range(PEOPLE))
        # In this order, the last 120 records are three photos of everyone.
        names = [f"{person}/{photo + 1}.pgm" for photo in range(PHOTOS) for person in people]
        with zipfile.ZipFile(fetch(self.downloads)[0]) as archive:
            images = np.stack([np.asarray(Image.open(archive.open(name))) for name in names])
        labels = np.arange(len(names)) % PEOPLE
        return Data(images[:, None], labels, np.array(names), people, "pixels")
