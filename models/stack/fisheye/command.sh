#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task stack --episodes 400 --seed 20000 --out runs/data/stack-fisheye
pes train runs/data/stack-fisheye --out models/stack/fisheye --seed 3 --lighting 0 --keep-idle "$@" \
  --anchors models/stack/anchors.safetensors --lens wrist=fisheye --lens scene=fisheye
