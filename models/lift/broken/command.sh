#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task lift --episodes 200 --seed 20000 --out runs/data/lift-broken
pes train runs/data/lift-broken --out models/lift/broken --seed 3 --lighting 0 --keep-idle "$@" \
  --anchors models/lift/anchors.safetensors --steps 5000 --lens wrist=broken --lens scene=broken
