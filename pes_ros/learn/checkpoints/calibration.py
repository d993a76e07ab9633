"""The statistics of a camera's normal images that an encoder checkpoint stores."""

from dataclasses import dataclass

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.anomaly_model import calibrate_anomaly_model
from pes_ros.runtime.monitor.scoring import MonitorModel
from pes_ros.vision.alignment.calibration import compute_alignment_reference
from pes_ros.vision.alignment.reference import AlignmentReference
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True)
class EncoderCalibration:
    """What an encoder needs to notice a fault of its camera, and to undo a bump."""

    monitor: MonitorModel | None = None
    alignment_reference: AlignmentReference | None = None

    @classmethod
    def from_images(
        cls, camera: Camera, images: ImageArray, episode_indices: Array
    ) -> "EncoderCalibration":
        """Calibrate on consecutive `images` of `camera`, given each one's episode index."""
        monitor = calibrate_anomaly_model(images, episode_indices)
        # A lens's pattern does not move with the scene, so it would hide a bump.
        if camera.lens != Camera.lens:
            return cls(monitor)
        return cls(monitor, compute_alignment_reference(images, episode_indices))

    @classmethod
    def from_encoder(cls, encoder: Encoder) -> "EncoderCalibration":
        return cls(encoder.anomaly_model, encoder.alignment_reference)

    def to_tensors(self) -> dict[str, Array]:
        """Return the tensors by their names in an encoder checkpoint."""
        tensors = self.monitor.to_tensors() if self.monitor else {}
        return tensors | (self.alignment_reference.to_tensors() if self.alignment_reference else {})
