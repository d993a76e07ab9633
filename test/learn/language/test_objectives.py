import torch

from pes_ros.learn.language.objectives import LanguageDistanceLoss, LanguageRegressionLoss

SOURCE_FEATURES, TARGET_FEATURES = torch.randn(2, 3, 5, generator=torch.Generator().manual_seed(0))
SOURCE_INDICES = torch.tensor([0, 1, 0])
TARGET_INDICES = torch.tensor([2, 3, 3])
BATCH = (SOURCE_FEATURES, TARGET_FEATURES, SOURCE_INDICES, TARGET_INDICES)


def to_unit_length(vector):
    return vector / vector.norm()


def test_regression_is_the_unsquared_distance_of_unit_vectors_summed_over_the_domains():
    embeddings = torch.randn(4, 7)
    loss = LanguageRegressionLoss(5, embeddings)
    all_features = [*SOURCE_FEATURES, *TARGET_FEATURES]
    distances = [
        (to_unit_length(loss.adapter(features)) - to_unit_length(embeddings[index])).norm()
        for features, index in zip(all_features, [*SOURCE_INDICES, *TARGET_INDICES], strict=True)
    ]
    assert loss(*BATCH).allclose(sum(distances) / 3)


def test_distance_matches_cross_domain_cosines_to_min_max_scaled_similarities():
    scores = torch.full((4, 4), torch.nan)
    scores[:2, 2:] = torch.tensor([[-1.0, 0.0], [1.0, 3.0]])
    squared_errors = [
        (40 * to_unit_length(source) @ to_unit_length(target) - 40 * (scores[i, j] + 1) / 4) ** 2
        for source, i in zip(SOURCE_FEATURES, SOURCE_INDICES, strict=True)
        for target, j in zip(TARGET_FEATURES, TARGET_INDICES, strict=True)
    ]
    assert LanguageDistanceLoss(scores)(*BATCH).allclose(sum(squared_errors) / 9)
