# The simulated rig: robosuite's UR5e with the Panda's hand, driven by twists, with a wrist camera
# and a scene camera.

sim:
  task: stack
  arm: UR5e

driver:
  backend: twist

robot:
  name: sim_ur5e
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
  home: [0.46, 0.0, 0.10, 0.7071, 0.7071, 0.0, 0.0]
  limits:
    # The table top is at z = -0.112.
    workspace_min_m: [0.30, -0.40, -0.105]
    workspace_max_m: [0.80, 0.55, 0.30]
    orientation_xyzw: [0.7071, 0.7071, 0.0, 0.0]
    max_rotation_rad: 3.0
    max_speed_m_s: 0.6
    max_acceleration_m_s2: 8.0
    max_lead_m: 0.07
    max_angular_speed_rad_s: 2.5
    max_angular_acceleration_rad_s2: 30.0
    max_angular_lead_rad: 0.6
  joint_bounds:
    robot0_shoulder_pan_joint: {min_position: -6.28, max_position: 6.28, max_speed: 4.0, margin: 0.02}
    robot0_shoulder_lift_joint: {min_position: -6.28, max_position: 6.28, max_speed: 4.0, margin: 0.02}
    robot0_elbow_joint: {min_position: -3.14, max_position: 3.14, max_speed: 4.0, margin: 0.02}
    robot0_wrist_1_joint: {min_position: -6.28, max_position: 6.28, max_speed: 4.0, margin: 0.02}
    robot0_wrist_2_joint: {min_position: -6.28, max_position: 6.28, max_speed: 4.0, margin: 0.02}
    robot0_wrist_3_joint: {min_position: -6.28, max_position: 6.28, max_speed: 4.0, margin: 0.02}
