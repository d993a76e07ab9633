#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task stack --episodes 400 --seed 40000 --out runs/data/stack-moved --view wrist=wrist_moved --view scene=sideview
pes train runs/data/stack-moved --out models/stack/moved --seed 5 --lighting 0 --keep-idle "$@" \
  --anchors models/stack/anchors.safetensors
