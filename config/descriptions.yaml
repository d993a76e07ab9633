# How `pes label` describes a frame. A file given as --templates adds to this one, or overrides it.

# A sentence for each stage. $object and $container come from the episode's task.
stages:
  approach: gripper open, travelling towards the $object, which lies away from the $container
  descend: gripper open, coming down onto the $object, which lies away from the $container
  grasp: gripper closing around the $object, which lies away from the $container
  lift: gripper shut, raising the $object off the table, away from the $container
  carry: gripper shut, carrying the $object sideways towards the $container
  lower: gripper shut, lowering the $object right above the $container
  release: gripper open, having let go of the $object, which rests on the $container

# The objects of each task, by the episode's task text. A task's own `stages` replace those above.
tasks:
  put the red can on the tray: {object: red can, container: tray}
  put the green block on the tray: {object: green block, container: tray}
  put the blue box on the tray: {object: blue box, container: tray}
  put the yellow sponge on the plate: {object: yellow sponge, container: plate}
  put the purple cup on the plate: {object: purple cup, container: plate}
  stack the red cube on the green cube: {object: red cube, container: green cube}
  put the can in its bin: {object: can, container: bin}
  lift the cube:
    object: red cube
    stages: &without_a_container
      approach: gripper open, travelling towards the $object
      descend: gripper open, coming down onto the $object
      grasp: gripper closing around the $object
      lift: gripper shut, raising the $object off the table
      carry: gripper shut, holding the $object high above the table
  reach for the cube: {object: red cube, stages: *without_a_container}
  push the cube away:
    object: red cube
    stages:
      approach: gripper shut, travelling to the back of the $object
      push: gripper shut, sliding the $object across the table
  open the door:
    object: door handle
    stages:
      approach: gripper open, travelling towards the $object
      grasp: gripper closing around the $object
      turn: gripper shut, turning the $object down
      pull: gripper shut, pulling the door open by the $object
