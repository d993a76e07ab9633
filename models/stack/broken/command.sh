#!/bin/sh
# Run from the checkout. Add --overwrite to replace the shipped files.
set -e
pes collect --task stack --episodes 400 --seed 10000 --out runs/data/stack-broken
pes train runs/data/stack-broken --out models/stack/broken --seed 2 "$@" \
  --anchors models/stack/anchors.safetensors --steps 6000 --faults severe
