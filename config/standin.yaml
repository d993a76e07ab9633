# A rig for the stand-in robot, which has no physics and supports fault injection:
#   ros2 run pes_ros standin --ros-args -r __ns:=/standin

# No other computer can reach the nodes. Remove this for remote encoders; see docs/security.md.
loopback_only: true

robot:
  name: standin
  base_frame: base_link
  tool_point: tool0
  gripper: knuckle

cameras:
  wrist:
    view: standin_wrist
    device: {topic: /standin/wrist/image}
  scene:
    view: standin_scene
    device: {topic: /standin/scene/image}

driver:
  backend: pose
  command_topic: /standin/command
  pose_topic: /standin/pose
  joint_states_topic: /standin/joint_states
  wrench_topic: /standin/wrench
  gripper:
    command: /standin/gripper
    open_value: 0.0
    closed_value: 0.8
    state_topic: /standin/joint_states
    joint: knuckle
    open_position: 0.0
    closed_position: 0.8

arm:
  command_rate_hz: 100
  home: [0.4, 0.05, 0.25, 1.0, 0.0, 0.0, 0.0]
  max_force_n: 40
  limits:
    workspace_min_m: [0.2, -0.3, 0.0]
    workspace_max_m: [0.8, 0.3, 0.5]
    orientation_xyzw: [1.0, 0.0, 0.0, 0.0]
    max_rotation_rad: 1.6
    max_speed_m_s: 0.2
    max_acceleration_m_s2: 2.0
    max_lead_m: 0.03
    max_angular_speed_rad_s: 1.0
    max_angular_acceleration_rad_s2: 8.0
    max_angular_lead_rad: 0.2

# The stand-in's cameras publish noise, which matches no encoder.
monitoring:
  monitor: warn
