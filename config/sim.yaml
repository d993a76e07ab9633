# The simulated rig: robosuite's Panda with a wrist camera and a scene camera.
# `pes collect` and `pes eval` use these cameras and limits too.

sim:
  task: stack

robot:
  name: sim_panda
  base_frame: sim_base
  tool_point: grip_site
  gripper: panda_hand

cameras:
  wrist:
    view: robot0_eye_in_hand
  scene:
    view: agentview

arm:
  # Episodes begin at full speed, and the simulated arm may press against objects.
  fade_in_s: 0.0
  stall_timeout_s: 20.0
  # The simulator drops no frames.
  action_timeout_s: 0.11
  home: [0.46, 0.0, 0.10, 0.7071, 0.7071, 0.0, 0.0]
  limits:
    # The table top is at z = -0.112.
    workspace_min_m: [0.30, -0.40, -0.105]
    workspace_max_m: [0.80, 0.55, 0.30]
    orientation_xyzw: [0.7071, 0.7071, 0.0, 0.0]
    # The door task needs this range, which exceeds the limit of the Panda's last joint.
    max_rotation_rad: 3.0
    max_speed_m_s: 0.6
    max_acceleration_m_s2: 8.0
    max_lead_m: 0.07
    max_angular_speed_rad_s: 2.5
    max_angular_acceleration_rad_s2: 30.0
    max_angular_lead_rad: 0.6
  joint_bounds:
    robot0_joint1: {min_position: -2.8973, max_position: 2.8973, max_speed: 4.0, margin: 0.02}
    robot0_joint2: {min_position: -1.7628, max_position: 1.7628, max_speed: 4.0, margin: 0.02}
    robot0_joint3: {min_position: -2.8973, max_position: 2.8973, max_speed: 4.0, margin: 0.02}
    robot0_joint4: {min_position: -3.0718, max_position: -0.0698, max_speed: 4.0, margin: 0.02}
    robot0_joint5: {min_position: -2.8973, max_position: 2.8973, max_speed: 4.0, margin: 0.02}
    robot0_joint6: {min_position: -0.0175, max_position: 3.7525, max_speed: 4.0, margin: 0.02}
    robot0_joint7: {min_position: -2.8973, max_position: 2.8973, max_speed: 4.0, margin: 0.02}
