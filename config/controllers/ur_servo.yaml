# MoveIt Servo (Jazzy) parameters for ../ur_servo.yaml. Not yet run on a physical robot.
# The URDF comes from the UR driver and the SRDF from move_group, both by topic.
# The gripper's controllers are in ur_fzi.yaml.

/servo_node:
  ros__parameters:
    robot_description_kinematics:
      ur_manipulator:
        kinematics_solver: kdl_kinematics_plugin/KDLKinematicsPlugin

    moveit_servo:
      move_group_name: ur_manipulator
      # move_group owns the planning scene.
      is_primary_planning_scene_monitor: false
      check_collisions: true

      # The default, unitless, would multiply our meters per second by scale.linear.
      command_in_type: speed_units
      # Caps in m/s and rad/s. Keep them above the rig's speed limits.
      scale:
        linear: 0.25
        rotational: 0.8
      incoming_command_timeout: 0.1
      # Each step starts from the filter's last output, so the default filter gives 57% of the
      # commanded speed. The arm node already limits the acceleration.
      use_smoothing: false

      # In a trajectory, each step starts from the previous command. In an array it starts from the
      # measured joints, which lag, so the arm would move slower than commanded.
      command_out_type: trajectory_msgs/JointTrajectory
      command_out_topic: /scaled_joint_trajectory_controller/joint_trajectory
      publish_joint_positions: true
      # The trajectory controller rejects a trajectory that ends with a velocity.
      publish_joint_velocities: false
      publish_period: 0.01
      # Every motion, and every stop, is delayed by this. At least three publish periods.
      max_expected_latency: 0.04

      # Condition numbers of the Jacobian: slow down at the first, halt at the second.
      lower_singularity_threshold: 100.0
      hard_stop_singularity_threshold: 200.0
