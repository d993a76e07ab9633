#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task lift --episodes 200 --seed 30000 --out runs/data/lift-moved \
  --view wrist=wrist_moved --view scene=sideview
pes train runs/data/lift-moved --out models/lift/moved --seed 4 "$@" \
  --anchors models/lift/anchors.safetensors --steps 1500 --no-fallback
