# A joint-space rig for the stand-in robot, which imitates the controllers named here:
#   ros2 run pes_ros standin --ros-args -r __ns:=/standin -p config:=config/standin_joints.yaml

# No other computer can reach the nodes. Remove this for remote encoders; see docs/security.md.
loopback_only: true

robot:
  name: standin
  joints: [shoulder, elbow, wrist, roll, knuckle]
  grippers: [knuckle]

cameras:
  wrist:
    view: standin_wrist
    device: {topic: /standin/wrist/image}
  scene:
    view: standin_scene
    device: {topic: /standin/scene/image}

driver:
  joint_states_topic: /standin/joint_states
  wrench_topic: /standin/wrench
  controllers:
    arm: {type: trajectory, node: /standin/arm_controller, joints: [shoulder, elbow]}
    hand: {type: forward, node: /standin/hand_controller, joints: [wrist, roll, knuckle]}

arm:
  command_rate_hz: 100
  max_force_n: 40
  joint_home: {shoulder: 0.0, elbow: 1.0, wrist: -0.5, roll: 0.2}
  joint_limits:
    shoulder: {min_position: -3, max_position: 3, max_speed: 0.5, max_acceleration: 5, max_tracking_error: 0.08}
    elbow: &joint {min_position: -2, max_position: 2, max_speed: 0.5, max_acceleration: 5, max_tracking_error: 0.08}
    wrist: *joint
    roll: *joint
    knuckle: {min_position: 0, max_position: 0.8, max_speed: 4, max_acceleration: 80, max_tracking_error: 0.8}

# The stand-in's cameras publish noise, which matches no encoder.
monitoring:
  monitor: warn
