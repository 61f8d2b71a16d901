from typing import ClassVar, Self

from pydantic import PrivateAttr, model_validator

from mlgauntlet.core.data import Data
from mlgauntlet.core.defense import Defense
from mlgauntlet.core.errors import InputError, SettingError
from mlgauntlet.core.keys import digest
from mlgauntlet.core.learner import Learner
from mlgauntlet.core.settings import StudyPath
from mlgauntlet.defenses.watermark.embedding import Dose, Marking
from mlgauntlet.defenses.watermark.key import Design, WatermarkKey


class Watermark(Defense, Dose, Design):
    """Also train on marked images with a wrong label, to prove ownership later (Zhang et al.)."""

    name: ClassVar[str] = "watermark"

    variant: int = 0
    """Picks a secret that anyone can work out, which serves an experiment but not an owner."""
    key_file: StudyPath | None = None
    """An owner's key, in place of the mark's settings. No result shows its secret."""

    _mark_key: WatermarkKey = PrivateAttr()

    @model_validator(mode="after")
    def _find_the_key(self) -> Self:
        if not self.key_file:
            self._mark_key = self.with_secret(digest(["public", self.variant]))
            return self
        for name in sorted(self.model_fields_set & {*Design.model_fields, "variant"}):
            raise SettingError("comes from the `key_file`, so leave it out", name)
        try:
            self._mark_key = WatermarkKey.read(self.key_file)
        except InputError as error:
            raise SettingError(str(error), "key_file") from None
        vars(self).update(self._mark_key.design)  # Or results would be labelled with the defaults.
        return self

    @property
    def mark_key(self) -> WatermarkKey:
        return self._mark_key

    @property
    def key(self) -> str:
        """Of the file as it was read, which a worker on another node may not see."""
        return digest([self.kind, self.name, self.revision, self.mark_key, self.share, self.decoys])

    def check_data(self, data: Data) -> None:
        self.mark_key.check_images(data)

    def learner(self, learner: Learner) -> Learner:
        return Marking(learner, self.mark_key, self)
