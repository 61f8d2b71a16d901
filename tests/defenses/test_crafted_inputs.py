import numpy as np
import pytest
import torch

from mlgauntlet import InputError
from mlgauntlet.core.defense import Service
from mlgauntlet.data.digits import Digits
from mlgauntlet.defenses.crafted_inputs import CraftedInputs
from support import blobs

LEVEL = 0.05


@pytest.fixture(scope="module")
def watched():
    """A monitor, and honest images that its owner has never seen."""
    data, order = Digits().load(), np.random.default_rng(0).permutation(1797)
    monitor = CraftedInputs(false_alarms=LEVEL).monitor(Service(data, order[:1000], None, 0))
    return monitor, data.inputs(order[1000:])


def refused(monitor, images):
    return monitor.refuses(images, torch.zeros(len(images), 10))


def test_refuses_about_its_stated_share_of_honest_images(watched):
    # The threshold and the measurement together have a deviation of 0.012.
    assert refused(*watched).double().mean() == pytest.approx(LEVEL, abs=0.03)


def test_refuses_a_kind_of_change_that_it_never_learnt(watched):
    monitor, honest = watched
    signs = torch.randn(honest.shape, generator=torch.Generator().manual_seed(1)).sign()
    assert refused(monitor, (honest + 0.3 * signs).clamp(0, 1)).double().mean() > 0.9


def test_batches_do_not_matter(watched):
    monitor, honest = watched
    in_pieces = torch.cat([refused(monitor, piece) for piece in honest.split(50)])
    assert in_pieces.equal(refused(monitor, honest))


def test_refuses_tables_and_a_level_that_its_records_cannot_support():
    with pytest.raises(InputError, match="needs images"):
        CraftedInputs().check_data(blobs())
    with pytest.raises(InputError, match="50 records to set its threshold on, too few"):
        CraftedInputs().monitor(Service(Digits().load(), np.arange(100), None, 0))
