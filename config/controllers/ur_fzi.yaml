# ros2_control parameters for ../ur_fzi.yaml. Not yet run on a physical robot.

# The arm. Give this file to the spawner, which adds the controller to the running UR driver.
/cartesian_motion_controller:
  ros__parameters:
    type: cartesian_motion_controller/CartesianMotionController
    # Half the driver's rate.
    update_rate: 250
    # These two must equal the rig's base_frame and tool_point.
    robot_base_link: base_link
    end_effector_link: tool0
    joints:
      - shoulder_pan_joint
      - shoulder_lift_joint
      - elbow_joint
      - wrist_1_joint
      - wrist_2_joint
      - wrist_3_joint
    command_interfaces: [position]
    ik_solver: forward_dynamics
    solver:
      iterations: 10
      # Multiplies every gain, and can be set while running.
      error_scale: 1.0
    # Each cycle commands roughly a sixth of the remaining error, from the measured joints.
    pd_gains:
      trans_x: {p: 5.0}
      trans_y: {p: 5.0}
      trans_z: {p: 5.0}
      rot_x: {p: 5.0}
      rot_y: {p: 5.0}
      rot_z: {p: 5.0}

# The gripper, for ../ur_servo.yaml too. It has a separate controller manager, so that the UR's
# robot description stays as shipped.
/gripper/controller_manager:
  ros__parameters:
    update_rate: 100

/gripper/joint_state_broadcaster:
  ros__parameters:
    type: joint_state_broadcaster/JointStateBroadcaster

/gripper/position_controller:
  ros__parameters:
    type: forward_command_controller/ForwardCommandController
    joints: [robotiq_85_left_knuckle_joint]
    interface_name: position
