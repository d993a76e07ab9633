#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task lift --episodes 200 --seed 10000 --out runs/data/lift-fisheye
pes train runs/data/lift-fisheye --out models/lift/fisheye --seed 2 --lighting 0 --keep-idle "$@" \
  --anchors models/lift/anchors.safetensors --steps 5000 --lens wrist=fisheye --lens scene=fisheye
