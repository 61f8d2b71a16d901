import inspect
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

from mlgauntlet.core.data import Data
from mlgauntlet.core.errors import InputError
from mlgauntlet.core.keys import digest
from mlgauntlet.models.base import Model
from mlgauntlet.models.hub import Pretrained, load_causal_model, load_tokenizer, token_names
from mlgauntlet.models.stepping import Stepping


class _Network(nn.Module):
    def __init__(self, model: Any, tokens: int) -> None:
        super().__init__()
        self.model, self.tokens = model, tokens  # Some models have outputs to spare.

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(tokens, use_cache=False).logits
        return logits[..., : self.tokens]


class _CachingNetwork(_Network, Stepping):
    """Its state is `[texts, layers, keys and values, heads, tokens, width]`."""

    def advance(
        self, tokens: torch.Tensor, state: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        from transformers import DynamicCache

        cache = DynamicCache()
        for at, layer in enumerate(() if state is None else state.unbind(1)):
            cache.update(layer[:, 0], layer[:, 1], at)
        is_renamed = "cache" in inspect.signature(self.model.forward).parameters
        past = {"cache" if is_renamed else "past_key_values": cache}
        logits = self.model(tokens, use_cache=True, **past).logits
        layers: Any = cache.layers
        state = torch.stack([part for each in layers for part in (each.keys, each.values)], 1)
        return logits[:, -1, : self.tokens], state.unflatten(1, (-1, 2))

    def goes_on_rightly(self) -> bool:
        """Recurrent models hold their past in other ways, and may ignore a cache in silence."""
        tokens = torch.arange(1, 7, device="cpu").view(2, 3)
        with torch.no_grad():
            expected = self.eval()(tokens)[:, -1]
            try:
                logits, _ = self.advance(tokens[:, 2:], self.advance(tokens[:, :2], None)[1])
            except Exception:
                return False
        return torch.allclose(logits.log_softmax(1), expected.log_softmax(1), 0, 1e-3)


class HuggingFace(Model):
    """A pretrained causal language model, all of whose weights are trained further."""

    name: ClassVar[str] = "huggingface"

    pretrained: Pretrained = "distilbert/distilgpt2"
    """Its name on the hub, or a folder. The data's `tokenizer` must be the same."""

    @cached_property
    def key(self) -> str:
        if not (folder := Path(self.pretrained)).is_absolute():
            return super().key
        files = {path.name: path for path in folder.iterdir() if path.is_file()}
        return digest([self.kind, self.name, self.revision, files])

    def build(self, data: Data) -> nn.Module:
        if not data.language or data.language.source_length or data.classes != self._tokens:
            raise InputError(f"needs text with `tokenizer: {self.pretrained}`")
        parts = load_causal_model(self.pretrained), len(data.classes)
        return (
            caching if (caching := _CachingNetwork(*parts)).goes_on_rightly() else _Network(*parts)
        )

    @cached_property
    def _tokens(self) -> tuple[str, ...]:
        return token_names(load_tokenizer(self.pretrained))
