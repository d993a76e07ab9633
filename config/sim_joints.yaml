# The simulated Panda under joint position control. Angles are in radians, and the gripper is the
# distance between its fingers in meters. `pes collect --joints` and `pes eval` use this rig.

sim:
  task: stack

robot:
  name: sim_panda
  joints: [robot0_joint1, robot0_joint2, robot0_joint3, robot0_joint4, robot0_joint5,
           robot0_joint6, robot0_joint7, gripper]
  grippers: [gripper]

cameras:
  wrist:
    view: robot0_eye_in_hand
  scene:
    view: agentview

arm:
  # Episodes begin at full speed, and the simulated arm may press against objects.
  fade_in_s: 0.0
  stall_timeout_s: 20.0
  joint_home: {robot0_joint1: 0.0, robot0_joint2: 0.196, robot0_joint3: 0.0, robot0_joint4: -2.618,
               robot0_joint5: 0.0, robot0_joint6: 2.942, robot0_joint7: 0.785}
  joint_limits:
    robot0_joint1: &inner
      {min_position: -2.89, max_position: 2.89, max_speed: 2.1, max_acceleration: 30, max_tracking_error: 0.4}
    robot0_joint2: {<<: *inner, min_position: -1.76, max_position: 1.76}
    robot0_joint3: *inner
    robot0_joint4: {<<: *inner, min_position: -3.07, max_position: -0.07}
    robot0_joint5: &wrist
      {min_position: -2.89, max_position: 2.89, max_speed: 2.6, max_acceleration: 30, max_tracking_error: 0.7}
    robot0_joint6: {<<: *wrist, min_position: -0.01, max_position: 3.75}
    robot0_joint7: *wrist
    gripper:
      {min_position: 0.0, max_position: 0.08, max_speed: 2, max_acceleration: 100, max_tracking_error: 0.1}
