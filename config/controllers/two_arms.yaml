# ros2_control parameters for ../two_arms.yaml. Not yet run on a physical robot.

/left/controller_manager:
  ros__parameters:
    update_rate: 100
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    forward_controller:
      type: forward_command_controller/ForwardCommandController

/left/forward_controller:
  ros__parameters:
    interface_name: position
    # Commands carry no names, so the rig must list the joints in this order.
    joints: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll, gripper]

/right/controller_manager:
  ros__parameters:
    update_rate: 100
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    forward_controller:
      type: forward_command_controller/ForwardCommandController

/right/forward_controller:
  ros__parameters:
    interface_name: position
    # Commands carry no names, so the rig must list the joints in this order.
    joints: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll, gripper]

/left_leader/controller_manager:
  ros__parameters:
    update_rate: 100
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster

/right_leader/controller_manager:
  ros__parameters:
    update_rate: 100
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
