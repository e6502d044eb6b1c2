#!/bin/sh
# each_way.sh TRIPS: runs training_step.hlo with that bound through each way of overlapping it.
set -eu
state='(s32[], s32[], f32[1,64], f32[5,64], f32[5,64], f32[5,64])'
for flags in "" --unroll-limit=0 --chunk-size=128 "--unroll-limit=0 --chunk-size=128" --no-overlap; do
  # shellcheck disable=SC2086 # Some entries are two flags.
  sed "s/STATE/$state/; s/TRIPS/$1/" "$(dirname "$0")/training_step.hlo" |
    ferry-run - --platform=host --random-inputs=1 --check --shuffle=7 $flags
done
