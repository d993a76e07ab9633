"""The stages of a manipulation and their thresholds, for scripted experts and hindsight labels."""

STAGES = "approach", "descend", "grasp", "lift", "carry", "lower", "release", "push", "turn", "pull"
APPROACH, DESCEND, GRASP, LIFT, CARRY, LOWER, RELEASE, PUSH, TURN, PULL = STAGES
MAX_HORIZONTAL_OFFSET_M = 0.03
"""Within this offset, the tool is above the object, or the object is above its goal."""
LIFT_HEIGHT_M = 0.04


def classify_reaching_stage(horizontal_offset_m: float) -> str:
    """Return the stage of an empty gripper at `horizontal_offset_m` from the object."""
    return DESCEND if horizontal_offset_m < MAX_HORIZONTAL_OFFSET_M else APPROACH


def classify_holding_stage(lift_height_m: float, goal_offset_m: float) -> str:
    """Return the stage of a gripper that holds an object, at a horizontal offset from its goal."""
    if goal_offset_m < MAX_HORIZONTAL_OFFSET_M:
        return LOWER
    return LIFT if lift_height_m < LIFT_HEIGHT_M else CARRY
