#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task stack --episodes 400 --seed 30000 --out runs/data/stack-mask
pes train runs/data/stack-mask --out models/stack/mask --seed 4 --lighting 0 --keep-idle "$@" \
  --anchors models/stack/anchors.safetensors --lens wrist=mask --lens scene=mask
