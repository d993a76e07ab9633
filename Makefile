PYTHON ?= $(firstword $(shell command -v python$(file <.python-version)) python3)
# For `make ros-install`: add train for `pes train` and `pes anchors`, and exchange for
# `pes import` and `pes export`.
EXTRAS ?= sim,realsense

# .venv has its own build of ROS 2, which must not meet one that the shell has sourced.
ALONE := env -u PYTHONPATH -u LD_LIBRARY_PATH -u AMENT_PREFIX_PATH -u RMW_IMPLEMENTATION \
	-u ROS_DISTRO -u ROS_LOCALHOST_ONLY -u FASTRTPS_DEFAULT_PROFILES_FILE \
	-u FASTDDS_DEFAULT_PROFILES_FILE -u _ROS_WHEELS_BOOTSTRAP_COMPLETE
BIN := $(ALONE) .venv/bin
GET_UV := python -m pip install --quiet uv==0.14.0
INSTALL := python -m uv pip install --quiet --constraints constraints.txt
# Or a node's first start would compile all that it imports.
export UV_COMPILE_BYTECODE ?= 1
MARKERS := not slow
BENCHMARKS := speed graph cameras policies.training policies.shipped teleoperation replay recorder \
	policies.adaptation policies.verdicts policies.monitor policies.joint_stack policies.real_so101 soak

.PHONY: demo clip test test-all test-graphs test-units lint dev ros-install ros-test bench tables docs pins

demo: .venv/.demo
	$(BIN)/pes demo $(ARGS)

# The README's animation.
clip: .venv/.demo
	$(BIN)/pes demo --episodes 1 --video runs/clip.mp4
	"$$($(BIN)/python -c 'import imageio_ffmpeg as f; print(f.get_ffmpeg_exe())')" -v error -y \
		-i runs/clip.mp4 -vf 'fps=7,scale=720:-1,split[a][b];[a]palettegen=64[p];[b][p]paletteuse=none' docs/media/demo.gif

# No test is retried. The tests in test/ros run in real time, so nothing runs beside them.
test: dev
	$(MAKE) --jobs 1 --keep-going test-units test-graphs

test-all: dev
	$(MAKE) test MARKERS=

test-graphs: dev
	$(BIN)/python -m pytest test/ros -rfEs -m '$(MARKERS)' $(ARGS)

test-units: dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --ignore test/ros -m '$(MARKERS)' $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: .venv/.dev

bench: dev
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done
	$(BIN)/python -m benchmarks.tables

# These tables take hours. Repeat the command to resume.
tables: dev
	$(BIN)/python -m benchmarks.faults
	PES_SQUARE_POLICY=runs/faults/square/default $(BIN)/python -m benchmarks.policies.moved_camera
	$(BIN)/python -m benchmarks.policies.stitching $(ARGS)
	$(BIN)/python -m benchmarks.policies.setups
	$(BIN)/python -m benchmarks.language
	$(BIN)/python -m benchmarks.tables

docs: dev
	$(BIN)/python scripts/generate_reference.py
	$(BIN)/python -m benchmarks.tables

.venv/.demo: setup.py constraints.txt
	scripts/system-packages.sh $(PYTHON)
	test -d .venv || $(ALONE) $(PYTHON) -m venv .venv
	$(BIN)/$(GET_UV)
	$(BIN)/$(INSTALL) --editable '.[standalone]'
	touch $@

.venv/.dev: .venv/.demo
	$(BIN)/$(INSTALL) --editable '.[standalone,analysis,language,ray,exchange,realsense,test,lint]'
	touch $@

# Nodes run on the Python that ran colcon, so colcon is run from inside the environment.
ros-install: PYTHON = /usr/bin/python3
ros-install:
	@test -n "$$ROS_DISTRO" || { echo "Source ROS 2 first: . /opt/ros/jazzy/setup.bash" >&2; exit 1; }
	@$(PYTHON) -c 'import rclpy.node' || { echo "Name your ROS 2's Python: make ros-install PYTHON=..." >&2; exit 1; }
	scripts/system-packages.sh $(PYTHON)
	$(PYTHON) -m venv --system-site-packages .venv-ros
	touch .venv-ros/COLCON_IGNORE
	.venv-ros/bin/$(GET_UV)
	.venv-ros/bin/$(INSTALL) colcon-common-extensions --editable '.[$(EXTRAS),test]'
	.venv-ros/bin/python -m colcon build --paths .
	@echo "Now run: . .venv-ros/bin/activate && . install/setup.bash"

ros-test:
	. install/setup.sh && .venv-ros/bin/python -m pytest test/ros test/graph test/messages $(ARGS)

pins:
	$(BIN)/uv pip compile setup.py --all-extras --universal --python-version 3.10 --upgrade --quiet \
		--no-annotate --no-header --no-emit-package setuptools --output-file constraints.txt
