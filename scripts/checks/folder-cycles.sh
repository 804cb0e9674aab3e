#!/usr/bin/env bash
# No folders of any crate use each other in a circle.
set -euo pipefail
cd "$(dirname "$0")/../.."

scripts/folder-cycles.py simt*/src benches/src tests/{mocks,suites}/*/src

# The check can fail: it must find a cycle that is planted in a copy, however that is spelled.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
must_find() {
  local crate=$1 file=$2 line=$3 folders=$4 output
  rm -rf "$copy/src"
  cp -r "$crate/src" "$copy"
  echo "$line" >>"$copy/src/$file"
  output=$(scripts/folder-cycles.py "$copy/src") && { echo "'$line' went unnoticed" && exit 1; }
  grep -q "$folders use each other" <<<"$output" || { echo "$output" && exit 1; }
}
must_find simt-core pool/entry.rs 'use crate::{driver, device::{self, Device}};' 'device and pool'
must_find simt-core order/mod.rs 'type Up = super::context::Context;' 'context and order'
must_find simt-collectives world/step.rs 'use crate::Communicator;' 'nccl and world'
echo "no cycles"
