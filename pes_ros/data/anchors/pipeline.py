"""The workflow that creates an anchor set's file."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.data.episodes.discovery import describe_ignored_entries
from pes_ros.data.samples.views import RenderFunction
from pes_ros.errors import PesError
from pes_ros.system.outputs import reserve_output_file
from pes_ros.system.paths import resolve_path
from pes_ros.system.progress import print_status
from pes_ros.vision.preprocessing import Camera


def create_anchor_set(
    data: str | Path,
    out: str | Path,
    *,
    settings: AnchorSettings,
    render: RenderFunction,
    views: Iterable[str] = (),
    image_size_px: int = Camera.image_size_px,
    without_pictures: bool = False,
    overwrite: bool = False,
) -> AnchorSet:
    """Select an anchor set from the dataset `data`, write it to `out`, and return it.

    If `data` is an anchor set's file, its timesteps are kept. `render` adds the simulated `views`.
    With `without_pictures`, only the simulator states are stored.
    """
    source = resolve_path(data)
    with reserve_output_file(out, overwrite=overwrite) as output_path:
        if source.is_file():
            anchors = AnchorSet.load(source)
        else:
            anchors = select_anchors(source, settings, image_size_px)
            for sentence in describe_ignored_entries(source):
                print_status(sentence)
        for view in views:
            anchors = anchors.add_rendered_images(Camera(view, image_size_px), render)
        if without_pictures:
            if anchors.snapshots is None:
                raise PesError(f"`without_pictures` needs simulator states, and {data} has none.")
            anchors = replace(anchors, view_images={})
        anchors.save(output_path)
    return anchors
