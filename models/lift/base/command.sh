#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task lift --episodes 200 --seed 0 --out runs/data/lift-base
# The shipped anchor set, which every encoder of this task shares, was made from these episodes by
# `pes anchors --without-pictures`.
pes train runs/data/lift-base --out models/lift/base --seed 1 "$@" \
  --anchors models/lift/anchors.safetensors --steps 2500
