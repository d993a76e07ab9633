"""Camera dropout: training a decoder to work without cameras, and finding which it can spare.

A missing camera's features are all zero, which is their mean. Every sample is decoded with all
cameras and again with each camera missing, because the decoder costs little beside the encoders.
"""

import torch
from torch import Tensor

_FURTHER_DROP_PROBABILITY = 0.25
_NO_CAMERA_SHARE = 0.05
"""The share of the dropout loss with no camera at all, which `find_spare_slots` compares with."""
_MAX_ERROR_FRACTION = 0.7


def sample_camera_masks(slot_count: int, dropout: float) -> tuple[Tensor, Tensor]:
    """Return masks (cases, slot_count) of the cameras in use, and each case's loss weight.

    The first case has all cameras and the last has none. Between them is a case for each slot, in
    which that camera is missing, at least one is left, and any others may be missing too.
    """
    if not dropout or slot_count == 1:
        return torch.ones(1, slot_count), torch.ones(1)
    scores = torch.rand(slot_count, slot_count).fill_diagonal_(-1)
    is_used = (scores > _FURTHER_DROP_PROBABILITY) | (scores == scores.amax(1, keepdim=True))
    masks = torch.cat([torch.ones(1, slot_count), is_used, torch.zeros(1, slot_count)])
    slot_weight = dropout * (1 - _NO_CAMERA_SHARE) / slot_count
    return masks, torch.tensor(
        [1 - dropout, *[slot_weight] * slot_count, dropout * _NO_CAMERA_SHARE]
    )


def create_evaluation_masks(slot_count: int) -> Tensor:
    """Return the masks with all cameras, with each one missing, and with none."""
    return torch.cat(
        [torch.ones(1, slot_count), 1 - torch.eye(slot_count), torch.zeros(1, slot_count)]
    )


def find_spare_slots(errors: Tensor) -> list[int]:
    """Return the indices of the slots that the policy can spare.

    `errors` has the action error under each of `create_evaluation_masks`. A camera can be spared if
    its loss causes at most 70% of the error that the loss of all cameras causes.
    """
    increases = errors[1:] - errors[0]
    is_spare = increases[:-1] <= _MAX_ERROR_FRACTION * increases[-1].clamp(min=0)
    return [index for index, value in enumerate(is_spare.tolist()) if value]
