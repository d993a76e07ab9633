import numpy as np
import torch

from pes_ros.learn.checkpoints.denoising import fit_denoiser
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.vision.lenses.sampler import SEVERE_FAULTS, FaultSampler


def embed_by_pooling(crops, instructions=None):
    return torch.nn.functional.adaptive_avg_pool2d(crops.permute(0, 3, 1, 2) / 255, 3).flatten(1)


def test_the_denoiser_moves_embeddings_of_faulty_images_toward_the_clean_ones(training_set):
    images = np.array(training_set.images["wrist"][:100])
    denoiser = fit_denoiser(embed_by_pooling, images, None, SEVERE_FAULTS)

    sampler = FaultSampler(*images.shape[1:3], SEVERE_FAULTS)
    rng = np.random.default_rng(1)
    clean, faulty = (
        embed_by_pooling(center_crop(torch.from_numpy(batch)))
        for batch in (images, np.array([sampler.sample_fault(rng)(image) for image in images]))
    )
    assert (denoiser(faulty) - clean).norm() < 0.7 * (faulty - clean).norm()
