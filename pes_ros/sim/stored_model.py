"""The MuJoCo model that robosuite stores with a demonstration, built from the installed assets."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.sim.host_state import preserve_host_state
from pes_ros.sim.rendering.offscreen_renderer import (
    DETAILED_TESSELLATION,
    VISUAL_GROUP,
    OffscreenRenderer,
    decimate_mesh_file,
    is_robot_mesh,
    replace_mesh,
)
from pes_ros.system.contained_paths import resolve_contained_file

with preserve_host_state():
    import robosuite

_ASSET_DIRECTORY = Path(robosuite.models.assets_root).resolve()
_RENAMED_DIRECTORIES = {"mounts": "bases"}
"""The current name of each asset directory that earlier robosuite releases named differently."""
_KEPT_SECTIONS = "compiler", "visual", "statistic", "default", "asset", "worldbody"
_FORBIDDEN_TAGS = (
    *("include", "plugin", "extension", "model", "attach"),
    *("replicate", "composite", "flexcomp"),
)
"""These load other files or code, or multiply the model. MuJoCo never writes them when it saves."""


class StoredModel:
    """A model that is rebuilt from untrusted XML.

    Kinematics needs no meshes or textures, so only `create_renderer` opens asset files.
    """

    def __init__(self, xml: str) -> None:
        self._xml = xml
        root = _parse_xml(xml)
        _remove_elements(root, [*root.iter("asset"), *root.iter("geom")])
        for element in root.iter():
            element.attrib.pop("material", None)
        with _report_compiler_errors():
            self.model = _create_spec(root).compile()

    def list_names(self, object_type: str, count: int) -> list[str]:
        """Return the names of the first `count` objects of a type such as "body" or "site"."""
        return [getattr(self.model, object_type)(index).name for index in range(count)]

    def compute_poses(self, qpos: Array, body: str, sites: list[str]) -> list[Array]:
        """Return the world poses (n, 7) of `body` and then of each site, for `qpos` (n, nq)."""
        data = mujoco.MjData(self.model)
        frames = [data.body(body), *map(data.site, sites)]
        poses = np.empty((len(frames), len(qpos), 7))
        for step, positions in enumerate(qpos):
            data.qpos[:] = positions
            mujoco.mj_kinematics(self.model, data)
            for frame, pose in zip(frames, poses[:, step], strict=True):
                pose[:3] = frame.xpos
                mujoco.mju_mat2Quat(pose[3:], frame.xmat)
        # MuJoCo's quaternions are (w, x, y, z).
        return list(poses[..., [0, 1, 2, 4, 5, 6, 3]])

    def create_renderer(self) -> OffscreenRenderer:
        """Return a renderer for the model's visual geoms. The caller must close it."""
        root = _parse_xml(self._xml)
        _remove_invisible_geoms(root)
        for element in root.iter():
            for key in (key for key in element.attrib if key.startswith("file")):
                element.set(key, str(_resolve_asset(element.attrib[key])))
        with _report_compiler_errors():
            spec = _create_spec(root)
            for mesh in spec.meshes:
                if is_robot_mesh(mesh):
                    replace_mesh(mesh, *decimate_mesh_file(mesh))
            spec.visual.quality.numslices, spec.visual.quality.numstacks = DETAILED_TESSELLATION
            return OffscreenRenderer(spec)


@contextmanager
def _report_compiler_errors() -> Iterator[None]:
    """MuJoCo raises ValueError for a model that it rejects, including some from older releases."""
    try:
        yield
    except ValueError as error:
        raise PesError(f"MuJoCo {mujoco.__version__} rejects its model XML: {error}") from error


def _parse_xml(xml: str) -> Element:
    """Keep only what poses and images depend on. MuJoCo never parses the stored text itself."""
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise PesError(f"its model XML is damaged ({error}).") from error
    empty_extensions = [section for section in root.findall("extension") if not len(section)]
    _remove_elements(root, empty_extensions)
    for element in root.iter():
        if element.tag.lower() in _FORBIDDEN_TAGS:
            raise PesError(f"its model XML has an element <{element.tag}>, which is not loaded.")
    _remove_elements(root, [section for section in root if section.tag not in _KEPT_SECTIONS])
    for compiler in root.iter("compiler"):
        for key in ("meshdir", "texturedir", "assetdir", "strippath"):
            compiler.attrib.pop(key, None)
    return root


def _create_spec(root: Element) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode"))
    # No dynamics are simulated, but a body whose geoms were removed must still have a mass.
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.compiler.boundmass = 1e-3
    spec.compiler.boundinertia = 1e-6
    return spec


def _remove_invisible_geoms(root: Element) -> None:
    """Remove the geoms outside the visual group, and the meshes that are then unused."""
    visual_group = str(VISUAL_GROUP)
    # A geom without a group attribute may inherit the visual group from a default class.
    default_group = "0" if root.find("default//geom[@group]") is None else visual_group
    geoms = root.findall("worldbody//geom")
    _remove_elements(
        root, [geom for geom in geoms if geom.get("group", default_group) != visual_group]
    )
    used_names = {geom.get("mesh") for geom in root.iter("geom")}
    meshes = root.findall("asset/mesh")
    _remove_elements(root, [mesh for mesh in meshes if mesh.get("name") not in used_names])


def _remove_elements(root: Element, elements: list[Element]) -> None:
    parents = {child: parent for parent in root.iter() for child in parent}
    for element in elements:
        parents[element].remove(element)


def _resolve_asset(stored_path: str) -> Path:
    """Return the installed copy of the asset that was at `stored_path` during the recording."""
    _, separator, name = stored_path.replace("\\", "/").rpartition("robosuite/models/assets/")
    if not separator:
        raise PesError(
            f"its model needs {stored_path}, which is not one of robosuite's assets, so a view "
            "that the file has no images of cannot be rendered. Select stored views with `view`, "
            "or add the images with the tool that recorded the file."
        )
    directory, _, remainder = name.partition("/")
    directory = _RENAMED_DIRECTORIES.get(directory, directory)
    return resolve_contained_file(_ASSET_DIRECTORY, f"{directory}/{remainder}")
