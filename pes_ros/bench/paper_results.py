"""The zero-shot success rates, in percent, of Perception Stitching (Jian et al., TMLR 2024)."""

from pes_ros.bench.protocols import PAPER_CHANGES

PAPER_METHODS = (
    "devin",
    "cannistraci-linear",
    "cannistraci-nonlinear",
    "pes-no-disent",
    "pes-l1l2",
    "pes",
)
_TABLES = {
    "push": (
        (60.7, 8.7, 16.7, 59.3, 29.3, 19.3),
        (89.3, 94.0, 64.7, 74.7, 74.0, 78.7),
        (12.7, 18.7, 42.8, 23.3, 6.0, 5.3),
        (100.0, 86.0, 80.7, 100.0, 100.0, 100.0),
        (88.7, 95.3, 90.0, 100.0, 93.3, 80.7),
        (100.0, 100.0, 95.3, 100.0, 92.7, 100.0),
    ),
    "lift": (
        (0.0, 5.3, 48.0, 9.3, 14.7, 36.0),
        (72.7, 64.0, 86.0, 68.7, 88.7, 57.3),
        (89.3, 36.0, 52.7, 93.3, 16.7, 21.3),
        (83.3, 80.7, 93.3, 91.3, 79.3, 93.3),
        (97.3, 85.3, 90.7, 86.0, 88.0, 84.7),
        (92.7, 94.7, 89.3, 96.0, 88.7, 93.0),
    ),
    "can": (
        (19.3, 24.7, 2.7, 6.0, 29.3, 1.3),
        (33.3, 48.0, 48.7, 65.3, 26.7, 34.7),
        (72.7, 24.7, 37.3, 42.7, 8.7, 39.3),
        (44.7, 89.3, 34.7, 30.7, 92.7, 44.7),
        (47.3, 58.7, 54.0, 36.0, 58.7, 64.7),
        (83.3, 89.3, 74.0, 78.7, 56.0, 78.7),
    ),
    "stack": (
        (0.7, 8.0, 0.7, 24.0, 0.0, 14.0),
        (47.3, 62.0, 32.7, 30.7, 54.0, 14.7),
        (10.0, 12.0, 0.0, 3.3, 0.0, 0.7),
        (34.0, 10.7, 62.0, 34.0, 22.7, 26.0),
        (92.7, 98.0, 62.7, 24.0, 59.3, 58.7),
        (94.7, 96.7, 90.0, 96.7, 97.3, 80.0),
    ),
    "door": (
        (9.3, 5.3, 0.0, 4.0, 0.7, 0.0),
        (0.0, 1.3, 10.7, 10.7, 2.0, 47.3),
        (26.0, 31.3, 49.3, 48.0, 62.7, 44.7),
        (24.7, 44.0, 34.7, 0.7, 36.7, 23.3),
        (4.0, 78.0, 3.3, 2.0, 42.7, 6.0),
        (58.7, 68.7, 70.7, 52.7, 64.7, 48.7),
    ),
}
"""For each task, a row for each of `PAPER_METHODS` and a column for each of `PAPER_CHANGES`."""
PAPER_SUCCESS_PERCENT = {
    (task, method, change): percent
    for task, table in _TABLES.items()
    for method, row in zip(PAPER_METHODS, table, strict=True)
    for change, percent in zip(PAPER_CHANGES, row, strict=True)
}
DIFFERENCES_FROM_PAPER = (
    "Our demonstrations are scripted, with action noise. The paper's are teleoperated, where it "
    "states their source.",
    "Our encoder is a small network that trains for minutes on a CPU. The paper's is a ResNet-18 "
    "that trains for over 50,000 steps.",
    "We run robosuite 1.5.2 on MuJoCo 3, with decimated meshes, the arm's motion limits and a "
    "limit of 200 steps. The paper runs robosuite 1.4.1 on MuJoCo 2.3.7 with a limit of 400.",
    "Under the strict protocol, the two policies share no seed and no demonstration, and all "
    "objects start at random positions. The paper's policies share both, and its Push, Stack and "
    "Door probably start from fixed positions.",
    "We evaluate the last checkpoint with the changed camera, one slot at a time, and with the "
    "same lens for every method. The paper may evaluate on clean cameras, and may use milder "
    "lenses and the best checkpoint for pes.",
)
