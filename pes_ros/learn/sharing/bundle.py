"""The anchor set and the settings file that a policy directory holds beside its checkpoints."""

import io
import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ruamel.yaml import YAML

from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.errors import PesError
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.training.cameras import CameraSelection
from pes_ros.runtime.text_encoder import TEXT_ENCODER_FILE_NAME
from pes_ros.system.atomic_io import write_atomically

SETTINGS_FILE_NAME = "training.yaml"
_SETTINGS_HEADER = (
    "# The settings of this policy, for `pes train DATA --config FILE --out POLICY`.\n"
)


@dataclass(frozen=True, kw_only=True)
class PolicyBundle:
    """The contents of a policy directory's anchor set file and settings file."""

    anchors: AnchorSet
    selection: CameraSelection
    datasets: Sequence[Path]
    source_datasets: Sequence[Path]

    def write(self, directory: Path, config: TrainingConfig, keep_existing: bool = False) -> None:
        """Write both files to `directory`. With `keep_existing`, write only the missing ones."""
        anchors_path = directory / ANCHORS_FILE_NAME
        if not (keep_existing and anchors_path.exists()):
            self.anchors.save(anchors_path)
        settings_path = directory / SETTINGS_FILE_NAME
        if not (keep_existing and settings_path.exists()):
            with write_atomically(settings_path) as temporary_path:
                temporary_path.write_text(self._format_settings(config), encoding="utf-8")

    def find_conflicts(self, directory: Path) -> list[str]:
        """Return the names of the files in `directory` whose contents `write` would destroy."""
        names = []
        anchors_path = directory / ANCHORS_FILE_NAME
        if anchors_path.exists() and AnchorSet.load(anchors_path).hash != self.anchors.hash:
            names.append(ANCHORS_FILE_NAME)
        if (directory / SETTINGS_FILE_NAME).exists():
            names.append(SETTINGS_FILE_NAME)
        return names

    def _format_settings(self, config: TrainingConfig) -> str:
        """Return YAML that names no file outside the policy directory, except in comments."""
        selection = self.selection
        settings = {
            "anchors": ANCHORS_FILE_NAME,
            "lens": [f"{slot}={lens}" for slot, lens in selection.lens.items()],
            "view": [f"{slot}={view}" for slot, view in selection.view.items()],
            "crop": [f"{slot}={','.join(map(str, crop))}" for slot, crop in selection.crop.items()],
            "depth": list(selection.depth),
            "without": list(selection.without),
            "square": selection.square,
            "image_size_px": selection.image_size_px,
            **asdict(config),
        }
        del settings["instruction_width"]
        if config.language:
            settings["language_model"] = TEXT_ENCODER_FILE_NAME
        external_inputs = {
            "data": list(map(str, self.datasets)),
            "source": list(map(str, self.source_datasets)),
            "pretrained": settings.pop("pretrained"),
            # The weights may name tasks that only the source datasets have.
            "task_weight": settings.pop("task_weight") if self.source_datasets else (),
        }
        stream = io.StringIO()
        stream.write(
            f"{_SETTINGS_HEADER}# The run also had these inputs from outside this directory:\n"
        )
        for name, value in external_inputs.items():
            if value:
                stream.write(f"# {name}: {json.dumps(value)}\n")
        YAML().dump(settings, stream)
        return stream.getvalue()


def require_unreserved_slots(slots: Collection[str]) -> None:
    """Refuse a slot whose checkpoint would have the name of the anchor set's file."""
    reserved_slot = Path(ANCHORS_FILE_NAME).stem
    if reserved_slot in slots:
        raise PesError(
            f"A slot must not be named {reserved_slot!r}, because a policy's anchor set is stored "
            f"as {ANCHORS_FILE_NAME}."
        )
