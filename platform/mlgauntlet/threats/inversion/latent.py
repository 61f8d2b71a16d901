"""MI-Face on an autoencoder's code, with the paper's Process-DAE (Fredrikson et al. 2015)."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import nn

from mlgauntlet.core.errors import InputError
from mlgauntlet.core.job import Array
from mlgauntlet.models.dae import autoencoder_in
from mlgauntlet.threats.inversion.attack import Shape, WhiteBox
from mlgauntlet.threats.inversion.descent import Descent, Map, Reconstructions, doubt, surprise
from mlgauntlet.threats.inversion.mi_face import invert
from mlgauntlet.training.network_learner import NetworkLearner

PATCH, REACH = 3, 2
"""Non-local means compares patches of this side, up to this many pixels away."""


class MiFaceLatent(WhiteBox, Descent):
    """MI-Face on the code of a `dae`, which is decoded, cleaned and encoded after each step."""

    name: ClassVar[str] = "mi-face-latent"
    cost: ClassVar[Map] = doubt

    process: bool = True
    """Without it, the code is decoded once, at the end."""
    smoothing: PositiveFloat = 0.05
    """The difference in brightness up to which non-local means takes patches to be alike."""
    sharpening: NonNegativeFloat = 1.0
    """The amount of unsharp masking, at a radius of one pixel."""

    def check(self, learner: NetworkLearner) -> None:
        autoencoder = autoencoder_in(learner.build(0))
        if not autoencoder or autoencoder.shape != learner.like.shape:
            raise InputError("needs the model `dae`, reading the images themselves")

    def reconstruct(
        self, network: nn.Module, labels: torch.Tensor, shape: Shape
    ) -> Reconstructions:
        autoencoder = autoencoder_in(network.eval())
        assert autoencoder
        encoder = autoencoder.encoder()

        def through_pixels(codes: torch.Tensor) -> torch.Tensor:
            cleaned = np.stack([self._clean(x) for x in autoencoder.decode(codes).cpu().numpy()])
            again: torch.Tensor = encoder(torch.from_numpy(cleaned).to(codes))
            return again

        with torch.no_grad():
            code = encoder(next(network.parameters()).new_zeros(1, *shape)).shape[1:]
            process, cost = through_pixels if self.process else None, type(self).cost
            found = invert(autoencoder.head, labels, code, self, cost=cost, process=process)
            return found._replace(points=autoencoder.decode(found.points))

    def _clean(self, image: Array) -> Array:
        from skimage.filters import unsharp_mask
        from skimage.restoration import denoise_nl_means

        # Channels go last, since a lone one is dropped and any other axis would be moved wrongly.
        pixels = image.transpose(1, 2, 0)
        smooth = denoise_nl_means(pixels, PATCH, REACH, self.smoothing, channel_axis=-1)
        smooth = smooth.reshape(pixels.shape).transpose(2, 0, 1)
        sharp: Array = unsharp_mask(smooth, 1, self.sharpening, channel_axis=0)  # type: ignore[no-untyped-call]
        return sharp


class MiFaceLatentLog(MiFaceLatent):
    """The same on −log p. A departure from the paper."""

    name: ClassVar[str] = "mi-face-latent-log"
    cost: ClassVar[Map] = surprise
