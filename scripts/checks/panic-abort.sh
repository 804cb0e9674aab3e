#!/usr/bin/env bash
# The main example, built so that no panic can be caught, on a machine with no driver: it must say
# why for each vendor, run on the CPU, and print nothing to standard error.
set -euo pipefail
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-target}/panic-abort

CARGO_PROFILE_DEV_PANIC=abort CARGO_PROFILE_DEV_DEBUG=false \
  cargo build --quiet --package simt-examples --example saxpy --target-dir "$target"
saxpy=$target/debug/examples/saxpy status=
env -u SIMT_DEVICE -u SIMT_LOG SIMT_CUDA_LIBRARY="$target/absent" SIMT_HIP_LIBRARY="$target/absent" \
  "$saxpy" >"$target/stdout" 2>"$target/stderr" || status=$?
cat "$target/stdout" "$target/stderr"

[[ -z $status ]]
[[ ! -s $target/stderr ]]
[[ $(cut -d: -f1 "$target/stdout" | head -4 | xargs) == "cuda hip device image" ]]
grep -q '^image: cpu$' "$target/stdout"
if ldd "$saxpy" | grep -Ei 'cuda|nvrtc|hip|rocm'; then
  echo "the example links against a vendor's library" >&2 && exit 1
fi
