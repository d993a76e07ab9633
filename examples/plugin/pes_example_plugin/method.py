"""A stitching method that compares a frame with the anchors through an RBF kernel."""

from torch import Tensor, nn

from pes_ros.learn.methods.relative import RelativeMethod


class RbfSimilarity(nn.Module):
    """The Gaussian kernel exp(-|a - b|²) between unit vectors."""

    def forward(self, latents: Tensor, anchor_latents: Tensor) -> Tensor:
        return (2 * (latents @ anchor_latents.T - 1)).exp()


class RbfMethod(RelativeMethod):
    """Publishes each frame's kernel value with every anchor."""

    def create_similarity(self, width: int) -> nn.Module:
        return RbfSimilarity()
