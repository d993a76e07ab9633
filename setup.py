from pathlib import Path

from setuptools import find_packages, setup

SHARE = "share/pes_ros"
NODES = (
    "arm",
    "camera",
    "encoder",
    "overlay",
    "playback",
    "policy",
    "recorder",
    "sim",
    "standin",
    "teleop",
)

SIM = [
    "robosuite==1.5.2",
    # robosuite 1.5.2 breaks on MuJoCo 3.10 and later.
    "mujoco==3.9.0",
    # robosuite's own bound lets a resolver fall back on a numba too old to build.
    "numba>=0.60",
    "fast-simplification>=0.1.9",
]
TRAIN = ["torch>=2.13", "onnx>=1.17", "onnxscript>=0.7", "scikit-learn>=1.4", "tensorboard>=2.22"]
# A community build of ROS 2 Jazzy. Never a plain requirement: it would shadow a real installation.
ROS_WHEELS = [
    "ros-jazzy-rclpy==7.1.6",
    "ros-jazzy-rmw-fastrtps-cpp==8.4.3",
    *(f"ros-jazzy-{name}-msgs==5.3.6" for name in ("diagnostic", "geometry", "sensor", "std")),
    "ros-jazzy-std-srvs==5.3.6",
    "ros-jazzy-trajectory-msgs==5.3.6",
]


def list_shared_files(*patterns: str) -> list[tuple[str, list[str]]]:
    files = sorted(file for pattern in patterns for file in Path().glob(pattern))
    return [(str(SHARE / file.parent), [str(file)]) for file in files]


setup(
    name="pes_ros",
    version="0.1.0",
    description="Camera-driven robot policies on ROS 2 whose encoders can be swapped live",
    license="Apache-2.0",
    # The nodes run on their ROS 2's Python, which is 3.10 for Humble and 3.12 for Jazzy.
    python_requires=">=3.10",
    packages=find_packages(include=["pes_ros", "pes_ros.*"]),
    package_data={"pes_ros": ["py.typed"], "pes_ros.bench": ["templates/*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pes_ros"]),
        *list_shared_files("package.xml", "launch/*.launch.py", "config/**/*.*", "models/**/*.*"),
    ],
    install_requires=[
        "annotated-types>=0.6",
        "imageio-ffmpeg>=0.5",
        # 1.3 brought results as they finish.
        "joblib>=1.3",
        # 1.6 has Writer.flush.
        "mcap>=1.6",
        "numpy>=1.24",
        # Or pip would build NumPy 1 for robosuite, which under 3.14 overwrites arrays still in use.
        "numpy>=2.3; python_version >= '3.13'",
        "onnxruntime>=1.21",
        # The same distribution that robosuite requires: two OpenCV wheels overwrite each other.
        "opencv-python>=4.8",
        # It reads an image's size before OpenCV allocates the pixels.
        "pillow>=10",
        # 2.41 can stop at a dict's first invalid entry.
        "pydantic-core>=2.41",
        "rich>=13",
        "rosbags>=0.11",
        "ruamel.yaml>=0.18",
        # 0.8 can read a file without mapping it.
        "safetensors>=0.8",
        "scipy>=1.11",
        "shtab>=1.14",
        "tyro>=1.0",
        "zstandard>=0.22",
    ],
    extras_require={
        "sim": SIM,
        "exchange": [
            "av>=14",
            # 3.11 can list links without following them.
            "h5py>=3.11",
            # Before 14.0.1 a Parquet file can run code.
            "pyarrow>=14.0.1",
            # 26 needs NumPy 2, which robosuite rules out here (pyproject.toml).
            "pyarrow<26; python_version < '3.13'",
        ],
        "realsense": ["pyrealsense2>=2.59"],
        "standalone": SIM + ROS_WHEELS,
        "train": TRAIN,
        "analysis": [*SIM, *TRAIN, "jinja2>=3.1", "matplotlib>=3.7", "threadpoolctl>=3"],
        "instructions": ["tokenizers>=0.20"],
        # 5.20 can read weights without mapping them. Python 3.10 has no later release.
        "language": [*TRAIN, "transformers>=5.20"],
        "ray": ["ray>=2.40"],
        "test": [
            "pytest>=8",
            "pytest-xdist",
            "docstring-parser",
            "hypothesis",
            "onnx>=1.17",
            "matplotlib",
            "psutil",
            "selenium",
        ],
        "lint": ["ruff", "mypy", "import-linter"],
    },
    entry_points={
        "console_scripts": [
            "pes = pes_ros.cli.main:main",
            "graph = pes_ros.ros.bringup.launcher:main",
            *(f"{node} = pes_ros.ros.nodes.{node}:main" for node in NODES),
        ]
    },
)
