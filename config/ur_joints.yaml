# A UR5e under joint control, on the trajectory controller that its driver starts by default, with
# a Robotiq 2F-85. docs/ur.md has the steps. Not yet run on a physical robot.
# The file is rejected until you set position limits. The commented values are placeholders.

# No other computer can reach the nodes. Remove this for remote encoders; see docs/security.md.
loopback_only: true

robot:
  name: ur5e
  joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint,
           wrist_3_joint, robotiq_85_left_knuckle_joint]
  grippers: [robotiq_85_left_knuckle_joint]

cameras:
  wrist:
    view: wrist_d435
    device: {realsense: "000000000000", width_px: 640, height_px: 480, rate_hz: 30}
  scene:
    view: scene_webcam
    device: {opencv: /dev/v4l/by-id/usb-YOUR_CAMERA-video-index0}

driver:
  joint_states_topic: /joint_states
  wrench_topic: /force_torque_sensor_broadcaster/wrench
  controllers:
    arm:
      type: trajectory
      # On Lyrical the driver starts /joint_trajectory_controller instead.
      node: /scaled_joint_trajectory_controller
      joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint,
               wrist_3_joint]
    # As configured in controllers/ur_fzi.yaml. With no gripper, remove its joint everywhere.
    gripper:
      type: forward
      node: /gripper/position_controller
      state_topic: /gripper/joint_states
      joints: [robotiq_85_left_knuckle_joint]

arm:
  command_rate_hz: 125
  max_force_n: 40
  max_torque_nm: 8
  # joint_home: {shoulder_pan_joint: 0, shoulder_lift_joint: -1.57, elbow_joint: 1.57, wrist_1_joint: -1.57, wrist_2_joint: -1.57, wrist_3_joint: 0}
  # The URDF allows two full turns, which protects nothing. Set the collision-free range of your cell.
  joint_limits:
    shoulder_pan_joint: &joint
      # min_position: -2.0
      # max_position: 2.0
      max_speed: 0.3
      max_acceleration: 2.0
      # Below the stock controller's trajectory tolerance of 0.2, at which it aborts.
      max_tracking_error: 0.04
    shoulder_lift_joint: *joint
    elbow_joint: *joint
    wrist_1_joint: *joint
    wrist_2_joint: *joint
    wrist_3_joint: *joint
    robotiq_85_left_knuckle_joint:
      {min_position: 0, max_position: 0.79, max_speed: 2, max_acceleration: 20, max_tracking_error: 0.8}
