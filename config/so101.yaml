# An SO-101 follower and its leader on ros2_control, in radians. Use it with controllers/so101.yaml;
# docs/so101.md has the steps. Not yet run on a physical robot.
# The file is rejected until you set position limits: name your URDF, or add min_position and
# max_position to each joint. The commented values are placeholders.

# No other computer can reach the nodes. Remove this for remote encoders; see docs/security.md.
loopback_only: true

robot:
  name: so101_follower  # LeRobot's robot_type, which an imported dataset keeps.
  joints: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll, gripper]
  grippers: [gripper]

cameras:
  wrist:
    view: wrist
    device: {opencv: /dev/v4l/by-path/YOUR_WRIST_CAMERA-video-index0}
  front:
    view: front
    device: {opencv: /dev/v4l/by-path/YOUR_FRONT_CAMERA-video-index0}

driver:
  joint_states_topic: /follower/joint_states
  controllers:
    arm: {type: forward, node: /follower/forward_controller}

arm:
  # urdf: so101.urdf
  # joint_home: {shoulder_pan: 0, shoulder_lift: -1.2, elbow_flex: 1.2, wrist_flex: 0.8, wrist_roll: 0}
  # The servos lag by about a quarter of a second, and sag under gravity.
  stall_timeout_s: 0.5
  joint_limits:
    shoulder_pan: &servo {max_speed: 1.5, max_acceleration: 15, max_tracking_error: 0.4}
    shoulder_lift: *servo
    elbow_flex: *servo
    wrist_flex: *servo
    wrist_roll: *servo
    gripper: {max_speed: 3, max_acceleration: 30, max_tracking_error: 0.4}

teleop:
  leaders:
    arm:
      topic: /leader/joint_states
      # Both arms are calibrated by their drivers, so the angles correspond.
      joints:
        shoulder_pan: &same {scale: 1}
        shoulder_lift: *same
        elbow_flex: *same
        wrist_flex: *same
        wrist_roll: *same
        gripper: *same

recorder:
  rate_hz: 30
