rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1800000000000000000
  duration:
    nanoseconds: 150000000
  message_count: 20
  topics_with_message_count:
  - topic_metadata:
      name: /pes/robot/current_pose
      type: geometry_msgs/msg/PoseStamped
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_10f3786d7d40fd2b54367835614bff85d4ad3b5dab62bf8bca0cc232d73b4cd8
    message_count: 4
  - topic_metadata:
      name: /pes/robot/gripper_state
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_a13ee3a330e346c9d87b5aa18d24e11690752bd33a0350f11c5882bc9179260e
    message_count: 4
  - topic_metadata:
      name: /pes/arm/action
      type: trajectory_msgs/msg/JointTrajectory
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_179b33eba59d676f6d967ac71fe35e7ca2f64b2f3928f4a018cec115e213796e
    message_count: 4
  - topic_metadata:
      name: /pes/wrist/image_raw/compressed
      type: sensor_msgs/msg/CompressedImage
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a
    message_count: 4
  - topic_metadata:
      name: /pes/wrist/depth/compressedDepth
      type: sensor_msgs/msg/CompressedImage
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: 
        RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a
    message_count: 4
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - episode.mcap
  files:
  - path: episode.mcap
    starting_time:
      nanoseconds_since_epoch: 1800000000000000000
    duration:
      nanoseconds: 150000000
    message_count: 20
  custom_data: {}
  ros_distro: jazzy
