"""The encoders and stitching methods, including plugins. Listing them does not import PyTorch."""

from typing import TYPE_CHECKING

from pes_ros.system.plugins import Registry

if TYPE_CHECKING:
    from pes_ros.learn.methods.base import StitchingMethod
    from pes_ros.learn.networks.encoders import ImageEncoder

ENCODERS: "Registry[type[ImageEncoder]]" = Registry(
    "encoder",
    "pes_ros.encoders",
    {
        "compact": "pes_ros.learn.networks.keypoint_encoders:CompactEncoder",
        "resnet18": "pes_ros.learn.networks.keypoint_encoders:ResNet18Encoder",
        "resnet-slim": "pes_ros.learn.networks.keypoint_encoders:SlimResNetEncoder",
    },
)
METHODS: "Registry[type[StitchingMethod]]" = Registry(
    "method",
    "pes_ros.methods",
    {
        "whitened": "pes_ros.learn.methods.whitened:WhitenedMethod",
        "pes": "pes_ros.learn.methods.pes:PesMethod",
        "pes-no-disent": "pes_ros.learn.methods.pes:CosineMethod",
        "pes-l1l2": "pes_ros.learn.methods.pes:PesL1L2Method",
        "cannistraci-linear": "pes_ros.learn.methods.cannistraci:CannistraciLinearMethod",
        "cannistraci-nonlinear": "pes_ros.learn.methods.cannistraci:CannistraciNonlinearMethod",
        "devin": "pes_ros.learn.methods.devin:DevinMethod",
    },
)
