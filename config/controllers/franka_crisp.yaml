# ros2_control parameters for ../franka_crisp.yaml. Not yet run on a physical robot.
# Replaces the controllers file of franka_bringup, so it lists that launch file's broadcasters too.

/controller_manager:
  ros__parameters:
    update_rate: 1000
    thread_priority: 98
    # The robot paces the loop. The manager must not skip a cycle after a late one.
    overruns: {manage: false, print_warnings: false}
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    franka_robot_state_broadcaster:
      type: franka_robot_state_broadcaster/FrankaRobotStateBroadcaster
    pose_broadcaster:
      type: crisp_controllers/PoseBroadcaster
    cartesian_impedance_controller:
      type: crisp_controllers/CartesianController

/franka_robot_state_broadcaster:
  ros__parameters:
    # The rate of the wrench and the joint states.
    convenience_publish_rate: 200

/pose_broadcaster:
  ros__parameters:
    update_rate: 200
    joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
    # Only a label: CRISP works in the URDF's root frame, which must coincide with this one.
    base_frame: fr3_link0
    end_effector_frame: fr3_hand_tcp

/cartesian_impedance_controller:
  ros__parameters:
    joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
    base_frame: fr3_link0
    end_effector_frame: fr3_hand_tcp
    # With false, CRISP pairs an error at the tool with a Jacobian taken at the world's origin.
    use_local_jacobian: true
    use_coriolis_compensation: true
    # The robot compensates gravity itself.
    use_gravity_compensation: false
    limit_torques: true
    limit_error: true
    task:
      # N/m and Nm/rad. Half the rig's lead must overcome friction: here 12 N and 3 Nm.
      k_pos_x: 800.0
      k_pos_y: 800.0
      k_pos_z: 800.0
      k_rot_x: 30.0
      k_rot_y: 30.0
      k_rot_z: 30.0
      # The rig's maximum leads, per axis. They bound the force even when pes_ros is not running.
      error_clip: {x: 0.03, y: 0.03, z: 0.03, rx: 0.2, ry: 0.2, rz: 0.2}
    # Pulls the elbow toward its position at activation.
    nullspace:
      stiffness: 4.0
      # Keep this set: some versions take the default, -1, as a negative damping.
      damping: 4.0
