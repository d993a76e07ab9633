import numpy as np

from pes_ros.config.rig import load_sim_rig
from pes_ros.control.teleop.target_generator import GripperTarget, TargetGenerator
from pes_ros.sim.rollouts.lockstep import LockstepSimulation
from pes_ros.sim.scene_cache import load_scene


def test_rotating_the_wrist_into_its_joint_limit_does_not_displace_the_tool():
    rig = load_sim_rig()
    environment, _ = load_scene("stack")
    simulation = LockstepSimulation(environment, rig, seed=0)
    generator = TargetGenerator(rig.teleop, rig.arm, rig.robot, GripperTarget(binary=False))
    generator.engaged = True
    generator.gripper_target.record_command(1.0)
    positions = []
    for _ in range(200):
        generator.update_pose(simulation.state[:7], simulation.now_ns)
        simulation.step(generator.compute_chunk(-np.eye(6)[5], simulation.now_ns))
        positions.append(simulation.state[:3])
    bound = rig.arm.joint_bounds["robot0_joint7"]
    assert abs(environment.get_joint_positions()["robot0_joint7"]) > bound.max_position - 0.2
    assert np.linalg.norm(np.ptp(positions, axis=0)) < 0.02
