#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task stack --episodes 400 --seed 0 --out runs/data/stack-base
# The shipped anchor set, which every encoder of this task shares, was made from these episodes by
# `pes anchors --without-pictures`.
pes train runs/data/stack-base --out models/stack/base --seed 1 "$@" \
  --anchors models/stack/anchors.safetensors
