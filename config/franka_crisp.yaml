# An FR3 with the Franka Hand, moved by CRISP's Cartesian impedance controller.
# Use it with controllers/franka_crisp.yaml; docs/franka.md has the steps.
# Not yet run on a physical robot.
# The file is rejected until you measure the workspace and fill it in. The commented values are
# placeholders.

# No other computer can reach the nodes. Remove this for remote encoders; see docs/security.md.
loopback_only: true

robot:
  name: fr3
  base_frame: fr3_link0
  tool_point: fr3_hand_tcp  # Between the fingertips.
  gripper: franka_hand

cameras:
  wrist:
    view: wrist_d435
    device: {realsense: "000000000000", width_px: 640, height_px: 480, rate_hz: 30}
  scene:
    view: scene_webcam
    device: {opencv: /dev/v4l/by-id/usb-YOUR_CAMERA-video-index0}

driver:
  backend: pose
  command_topic: /target_pose
  pose_topic: /current_pose
  joint_states_topic: /franka_robot_state_broadcaster/measured_joint_states
  # Taken at the tool, so that the torque includes no lever arm from the base.
  wrench_topic: /franka_robot_state_broadcaster/external_wrench_in_stiffness_frame
  gripper:
    interface: GripperCommand
    command: /franka_gripper/gripper_action
    # Meters per finger. A goal beyond the hand's calibrated width is aborted, so stay under 0.04.
    open_value: 0.039
    closed_value: 0.0
    max_effort: 20.0
    binary: true  # The hand cannot follow a stream of widths.
    state_topic: /franka_gripper/joint_states
    joint: fr3_finger_joint1
    open_position: 0.039
    closed_position: 0.0

arm:
  command_rate_hz: 100
  # home: [0.45, 0.0, 0.30, 1, 0, 0, 0]
  max_force_n: 30
  max_torque_nm: 8
  limits:
    # workspace_min_m: [0.35, -0.20, 0.05]
    # workspace_max_m: [0.60, 0.20, 0.40]
    orientation_xyzw: [1, 0, 0, 0]  # Pointing down.
    max_rotation_rad: 1.0
    max_speed_m_s: 0.08
    max_acceleration_m_s2: 0.5
    max_lead_m: 0.03  # 24 N at the controller's 800 N/m.
    max_angular_speed_rad_s: 0.4
    max_angular_acceleration_rad_s2: 2.0
    max_angular_lead_rad: 0.2  # 6 Nm at 30 Nm/rad.
  joint_bounds:
    fr3_joint1: {min_position: -2.7437, max_position: 2.7437, max_speed: 1.0}
    fr3_joint2: {min_position: -1.7837, max_position: 1.7837, max_speed: 1.0}
    fr3_joint3: {min_position: -2.9007, max_position: 2.9007, max_speed: 1.0}
    fr3_joint4: {min_position: -3.0421, max_position: -0.1518, max_speed: 1.0}
    fr3_joint5: {min_position: -2.8065, max_position: 2.8065, max_speed: 1.0}
    fr3_joint6: {min_position: 0.5445, max_position: 4.5169, max_speed: 1.0}
    fr3_joint7: {min_position: -3.0159, max_position: 3.0159, max_speed: 1.0}
