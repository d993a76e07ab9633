"""Lang4Sim2Real's two pretraining losses.

Each takes a batch of features (n, width) from each domain, and for each batch the indices (n,) of
its frames' descriptions.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, normalize

_DISTANCE_SCALE = 40


class LanguageRegressionLoss(nn.Module):
    """Regresses a frame's description embedding on its features, through a temporary adapter."""

    embeddings: Tensor

    def __init__(self, feature_width: int, description_embeddings: Tensor) -> None:
        super().__init__()
        self.adapter = nn.Linear(feature_width, description_embeddings.shape[1])
        self.register_buffer("embeddings", normalize(description_embeddings), persistent=False)

    def forward(
        self,
        source_features: Tensor,
        target_features: Tensor,
        source_indices: Tensor,
        target_indices: Tensor,
    ) -> Tensor:
        source_error = self._compute_error(source_features, source_indices)
        return source_error + self._compute_error(target_features, target_indices)

    def _compute_error(self, features: Tensor, description_indices: Tensor) -> Tensor:
        differences = normalize(self.adapter(features)) - self.embeddings[description_indices]
        error: Tensor = torch.linalg.vector_norm(differences, dim=1).mean()
        return error


class LanguageDistanceLoss(nn.Module):
    """Matches the cosine similarity of two frames to the similarity of their descriptions.

    `scores` is indexed by source and target description. It is NaN for a pair that cannot occur.
    """

    similarities: Tensor

    def __init__(self, scores: Tensor) -> None:
        super().__init__()
        min_score, max_score = scores[scores.isfinite()].aminmax()
        similarities = (scores - min_score) / (max_score - min_score).clamp(min=1e-6)
        self.register_buffer("similarities", similarities, persistent=False)

    def forward(
        self,
        source_features: Tensor,
        target_features: Tensor,
        source_indices: Tensor,
        target_indices: Tensor,
    ) -> Tensor:
        cosines = normalize(source_features) @ normalize(target_features).T
        expected_cosines = self.similarities[source_indices][:, target_indices]
        return _DISTANCE_SCALE**2 * mse_loss(cosines, expected_cosines)
