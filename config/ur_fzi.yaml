# A UR5e with a Robotiq 2F-85, moved by FZI's Cartesian motion controller.
# Use it with controllers/ur_fzi.yaml; docs/ur.md has the steps. Not yet run on a physical robot.
# The file is rejected until you measure the workspace and fill it in. The commented values are
# placeholders.

# No other computer can reach the nodes. Remove this for remote encoders; see docs/security.md.
loopback_only: true

robot:
  name: ur5e
  base_frame: base_link  # Not the pendant's Base, whose x and y point the other way.
  tool_point: tool0  # The flange, not the fingertips.
  gripper: robotiq_2f_85

cameras:
  wrist:
    view: wrist_d435
    device: {realsense: "000000000000", width_px: 640, height_px: 480, rate_hz: 30}
  scene:
    view: scene_webcam
    device: {opencv: /dev/v4l/by-id/usb-YOUR_CAMERA-video-index0}

driver:
  backend: pose
  command_topic: /cartesian_motion_controller/target_frame
  # The controller's current_pose is its next command, not a measurement. Raise
  # robot_state_publisher's publish_frequency from 20 Hz to 125 Hz.
  pose_topic: /tf
  joint_states_topic: /joint_states
  wrench_topic: /force_torque_sensor_broadcaster/wrench
  gripper:
    interface: array
    command: /gripper/position_controller/commands
    # Knuckle angles in radians.
    open_value: 0.0
    closed_value: 0.79
    state_topic: /gripper/joint_states
    joint: robotiq_85_left_knuckle_joint
    open_position: 0.0
    closed_position: 0.79

arm:
  command_rate_hz: 100
  # home: [0.45, 0.0, 0.35, 1, 0, 0, 0]
  max_force_n: 40
  max_torque_nm: 8
  limits:
    # The workspace bounds the flange. Add the gripper's length to the height of the table.
    # workspace_min_m: [0.30, -0.20, 0.22]
    # workspace_max_m: [0.60, 0.20, 0.45]
    orientation_xyzw: [1, 0, 0, 0]  # Pointing down.
    max_rotation_rad: 1.0
    max_speed_m_s: 0.08
    max_acceleration_m_s2: 0.5
    max_lead_m: 0.03
    max_angular_speed_rad_s: 0.4
    max_angular_acceleration_rad_s2: 2.0
    max_angular_lead_rad: 0.2
  # Narrow the positions to what your cabling allows. The speed also stops it near a singularity.
  joint_bounds:
    shoulder_pan_joint: {min_position: -6.28, max_position: 6.28, max_speed: 1.0}
    shoulder_lift_joint: {min_position: -6.28, max_position: 6.28, max_speed: 1.0}
    elbow_joint: {min_position: -3.14, max_position: 3.14, max_speed: 1.0}
    wrist_1_joint: {min_position: -6.28, max_position: 6.28, max_speed: 1.0}
    wrist_2_joint: {min_position: -6.28, max_position: 6.28, max_speed: 1.0}
    wrist_3_joint: {min_position: -6.28, max_position: 6.28, max_speed: 1.0}
