"""A dataset's own anchor set, which training uses unless it is given another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.data.episodes.dataset import iterate_usable_episodes
from pes_ros.data.episodes.episode import Episode
from pes_ros.errors import WriteError
from pes_ros.system.locks import lock_output
from pes_ros.system.progress import print_status
from pes_ros.vision.preprocessing import Camera


def load_or_select_anchors(datasets: Sequence[Path], out: Path, image_size_px: int) -> AnchorSet:
    """Return the set of the first dataset that has one, or else select one from all `datasets`.

    A new set is stored at once, so that a resumed or concurrent run uses the same. It goes into the
    first dataset or, if that is read-only, into the policy directory `out`.
    """
    paths = [dataset / ANCHORS_FILE_NAME for dataset in datasets]
    if existing_path := next((path for path in paths if path.exists()), None):
        return AnchorSet.load(existing_path)
    try:
        with lock_output(paths[0], wait=True):
            if not paths[0].exists():
                _store_new_anchors(
                    select_anchors(datasets, AnchorSettings(), image_size_px), paths[0]
                )
        return AnchorSet.load(paths[0])
    except WriteError:
        return _load_or_select_policy_anchors(datasets, out / ANCHORS_FILE_NAME, image_size_px)


def _load_or_select_policy_anchors(
    datasets: Sequence[Path], path: Path, image_size_px: int
) -> AnchorSet:
    if path.exists():
        anchors = AnchorSet.load(path)
        # A set from other episodes belongs to a policy that this run may be about to replace.
        if any(anchors.find_source_episodes(_iterate_episodes(datasets))):
            return anchors
    anchors = select_anchors(datasets, AnchorSettings(), image_size_px)
    if not path.exists():
        _store_new_anchors(anchors, path)
    return anchors


def _store_new_anchors(anchors: AnchorSet, path: Path) -> None:
    anchors.save(path)
    print_status(f"Selected an anchor set and stored it in {path}.")


def _iterate_episodes(datasets: Sequence[Path]) -> Iterator[Episode]:
    for dataset in datasets:
        yield from iterate_usable_episodes(dataset, quiet=True)


def add_recorded_images(
    anchors: AnchorSet, datasets: Sequence[Path], cameras: Mapping[str, Camera]
) -> AnchorSet:
    """Return `anchors` with the missing images of `cameras` that the `datasets` recorded."""
    return anchors.add_recorded_images(_iterate_episodes(datasets), cameras.values())


def store_dataset_anchors(anchors: AnchorSet, dataset: Path, replace_same_set: bool) -> None:
    """Give `dataset` its first anchor set, so that retraining keeps existing encoders compatible.

    With `replace_same_set`, a stored set with the same hash is replaced, to add images to it. A
    read-only dataset is left unchanged.
    """
    path = dataset / ANCHORS_FILE_NAME
    if path.exists() and not replace_same_set:
        return
    try:
        with lock_output(path, wait=True):
            # Another process may have stored a different set during training.
            if not path.exists() or AnchorSet.load(path).hash == anchors.hash:
                anchors.save(path)
    except OSError as error:
        print_status(f"The anchor set is stored only with the policy. {error}")


def match_anchor_images(slot: str, camera: Camera, anchors: AnchorSet) -> Camera:
    """Fall back to the central square if `anchors` can supply only square images of the view."""
    square_camera = replace(camera, aspect_ratio=1.0)
    can_render = anchors.snapshots is not None
    if can_render or anchors.has_images(camera) or not anchors.has_images(square_camera):
        return camera
    print_status(
        f"The anchor set has only square {slot} images, so this encoder uses the central square."
    )
    return square_camera
