robot: {name: arm, base_frame: base_link, tool_point: tool0, gripper: two_finger}
cameras:
  wrist: observation.images.hand
  scene: observation.images.top
state:
  frame: base
  position: {source: observation.state, pick: [x, y, z], unit: mm}
  rotation: {source: observation.state, pick: [roll, pitch, yaw], form: fixed_xyz, unit: deg}
  gripper: {source: observation.state, pick: [width], open: 85, closed: 0}
action:
  kind: delta
  frame: base
  position: {source: action, pick: [0, 1, 2], unit: mm, scale: 20}
  rotation: {source: action, pick: [3, 4, 5], form: rotation_vector, unit: deg, scale: 10}
  gripper: {source: action, pick: [6], open: 0, closed: 1}
success: next.reward
