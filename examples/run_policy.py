"""Run a shipped policy on camera frames, detect a cracked lens, and swap that camera's encoder.

The frames come from the simulator here. On a robot, they are your cameras' RGB frames of any size.
"""

import numpy as np

from pes_ros import Policy
from pes_ros.sim.scene_cache import load_scene

environment, renderer = load_scene("stack")
environment.reset(0)
snapshot = environment.get_snapshot()
frames = {
    "wrist": renderer.render_image(snapshot, "robot0_eye_in_hand", 84),
    "scene": renderer.render_image(snapshot, "agentview", 84),
}
# The position in meters, the quaternion (x, y, z, w) and the gripper opening.
state = environment.get_robot_state()

policy = Policy.load("models/stack/base")
print(policy)
actions = policy.predict_actions(frames, state)
print(f"{len(actions)} actions at {policy.rate_hz:g} Hz. The first is {np.round(actions[0], 3)}.")

# The monitor reports a fault after three anomalous frames.
policy.set_lens("wrist", "broken")
for _ in range(3):
    policy.predict_actions(frames, state)
print("With a cracked lens:", policy.monitor_status["wrist"].fault)

policy.swap_encoder("wrist", "models/stack/broken/wrist.safetensors")
policy.reset()
actions = policy.predict_actions(frames, state)
print(f"After the swap, the first action is {np.round(actions[0], 3)}.")
