#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task stack --episodes 250 --seed 50000 --out runs/data/stack-rgbd
pes train runs/data/stack-rgbd --out models/stack/rgbd --seed 6 --lighting 0 --keep-idle "$@" \
  --anchors models/stack/anchors.safetensors --steps 6000 --depth wrist --depth scene
