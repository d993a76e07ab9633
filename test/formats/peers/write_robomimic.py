"""Write a robomimic sample. Run with robomimic's Python: DIRECTORY ROBOT INPUT_TYPE FRAME.

robosuite records a short demonstration and robomimic's scripts add observations to it, as
robomimic.hdf5. robomimic.json holds the controller's own targets in the robot's base frame.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import robosuite
from robosuite.scripts.collect_human_demonstrations import gather_demonstrations_as_hdf5
from robosuite.wrappers import DataCollectionWrapper
from scipy.spatial.transform import Rotation

output_directory = Path(sys.argv[1])
robot, input_type, frame = sys.argv[2:]
controller = robosuite.load_composite_controller_config(robot=robot)
controller["body_parts"]["right"].update(input_type=input_type, input_ref_frame=frame)
settings = {"env_name": "Lift", "robots": [robot], "controller_configs": controller}
work_directory = Path(tempfile.mkdtemp())
base_env = robosuite.make(**settings, has_offscreen_renderer=False, use_camera_obs=False, seed=0)
env = DataCollectionWrapper(base_env, str(work_directory / "raw"))
env.reset()
# The wrapper moves the arm after the controller reads it, which would offset the first target.
base_env.robots[0].part_controllers["right"].update(force=True)
rng = np.random.default_rng(0)
targets = []
for step in range(14):
    arm = base_env.robots[0].part_controllers["right"]
    action = np.append(rng.uniform(-1.2, 1.2, 6) * [1, 1, 1, 0.2, 0.2, 0.2], 1 if step < 4 else -1)
    origin = base_env.sim.data.get_site_xpos("robot0_right_center") if frame == "base" else 0
    rotation = (
        base_env.sim.data.get_site_xmat("robot0_right_center") if frame == "base" else np.eye(3)
    )
    if input_type == "absolute":
        action[:3] = rotation.T @ (arm.ref_pos + 0.03 * action[:3] - origin)
        action[3:6] += Rotation.from_matrix(rotation.T @ arm.ref_ori_mat).as_rotvec()
    env.step(action)
    position = origin + rotation @ arm.goal_pos - base_env.sim.data.get_body_xpos("robot0_base")
    targets.append([*position, *Rotation.from_matrix(rotation @ arm.goal_ori).as_quat()])
env.successful = True  # Otherwise, robosuite discards the demonstration.
env.close()
gather_demonstrations_as_hdf5(
    str(work_directory / "raw"), str(work_directory), json.dumps(settings)
)

camera_options = "--camera_names agentview robot0_eye_in_hand --camera_height 48 --camera_width 48"
for script, options in (
    ("conversion.convert_robosuite", ""),
    (
        "dataset_states_to_obs",
        f"--output_name o.hdf5 {camera_options} --exclude-next-obs --compress",
    ),
):
    command = ["-m", f"robomimic.scripts.{script}", "--dataset", work_directory / "demo.hdf5"]
    subprocess.run([sys.executable, *command, *options.split()], check=True)
with (
    h5py.File(work_directory / "o.hdf5") as source,
    h5py.File(output_directory / "robomimic.hdf5", "w") as sample,
):
    demo = source["data/demo_1"]
    xml = demo.attrs["model_file"].replace(
        str(Path(robosuite.__file__).parents[1]), "/home/someone"
    )
    for name in source:
        source.copy(name, sample, without_attrs=True)
    sample["data"].attrs.update(source["data"].attrs)
    sample["data/demo_1"].attrs.update({**demo.attrs, "model_file": xml})
(output_directory / "robomimic.json").write_text(json.dumps(np.round(targets, 6).tolist()) + "\n")
shutil.rmtree(work_directory)
