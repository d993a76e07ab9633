# Two SO-101 followers and their leaders, each driver in its own namespace. Goes with
# controllers/two_arms.yaml; docs/two-arms.md has the steps. Not yet run on a physical robot.
# The file is rejected until you set position limits. The commented values are placeholders.

# No other computer can reach the nodes. Remove this for remote encoders; see docs/security.md.
loopback_only: true

robot:
  name: bi_so101_follower
  joints: [left_shoulder_pan, left_shoulder_lift, left_elbow_flex, left_wrist_flex, left_wrist_roll,
           left_gripper, right_shoulder_pan, right_shoulder_lift, right_elbow_flex,
           right_wrist_flex, right_wrist_roll, right_gripper]
  grippers: [left_gripper, right_gripper]

cameras:
  left_wrist:
    view: left_wrist
    device: {opencv: /dev/v4l/by-path/YOUR_LEFT_CAMERA-video-index0}
  right_wrist:
    view: right_wrist
    device: {opencv: /dev/v4l/by-path/YOUR_RIGHT_CAMERA-video-index0}
  top:
    view: top
    device: {opencv: /dev/v4l/by-path/YOUR_TOP_CAMERA-video-index0}

driver:
  # Both drivers call their joints shoulder_pan and so on, without the prefix.
  controllers:
    left:
      type: forward
      node: /left/forward_controller
      state_topic: /left/joint_states
      prefix: left_
      joints: [left_shoulder_pan, left_shoulder_lift, left_elbow_flex, left_wrist_flex,
               left_wrist_roll, left_gripper]
    right:
      type: forward
      node: /right/forward_controller
      state_topic: /right/joint_states
      prefix: right_
      joints: [right_shoulder_pan, right_shoulder_lift, right_elbow_flex, right_wrist_flex,
               right_wrist_roll, right_gripper]

arm:
  stall_timeout_s: 0.5
  # Nothing checks for a collision between the arms. Choose ranges in which they cannot meet.
  joint_limits:
    left_shoulder_pan: &servo
      # min_position: -0.8
      # max_position: 0.8
      max_speed: 1.5
      max_acceleration: 15
      max_tracking_error: 0.4
    left_shoulder_lift: *servo
    left_elbow_flex: *servo
    left_wrist_flex: *servo
    left_wrist_roll: *servo
    left_gripper: &gripper
      # min_position: -0.17
      # max_position: 1.7
      max_speed: 3
      max_acceleration: 30
      max_tracking_error: 0.4
    right_shoulder_pan: *servo
    right_shoulder_lift: *servo
    right_elbow_flex: *servo
    right_wrist_flex: *servo
    right_wrist_roll: *servo
    right_gripper: *gripper

teleop:
  leaders:
    left:
      topic: /left_leader/joint_states
      joints:
        left_shoulder_pan: {source: shoulder_pan, scale: 1}
        left_shoulder_lift: {source: shoulder_lift, scale: 1}
        left_elbow_flex: {source: elbow_flex, scale: 1}
        left_wrist_flex: {source: wrist_flex, scale: 1}
        left_wrist_roll: {source: wrist_roll, scale: 1}
        left_gripper: {source: gripper, scale: 1}
    right:
      topic: /right_leader/joint_states
      joints:
        right_shoulder_pan: {source: shoulder_pan, scale: 1}
        right_shoulder_lift: {source: shoulder_lift, scale: 1}
        right_elbow_flex: {source: elbow_flex, scale: 1}
        right_wrist_flex: {source: wrist_flex, scale: 1}
        right_wrist_roll: {source: wrist_roll, scale: 1}
        right_gripper: {source: gripper, scale: 1}

recorder:
  rate_hz: 30
