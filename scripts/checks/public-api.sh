#!/usr/bin/env bash
# The public API of the crates that users import is the one in tests/suites/api/recorded.
#
#   scripts/checks/public-api.sh           fail on any difference, and say whether it is a break
#   scripts/checks/public-api.sh --bless   record the API as it is now
set -euo pipefail
cd "$(dirname "$0")/../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

# rustdoc's JSON is unstable. If cargo saw RUSTC_BOOTSTRAP too, it would rebuild dependencies.
mkdir -p "$target"
printf '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n' >"$target/unstable-rustdoc"
chmod +x "$target/unstable-rustdoc"

crates=(simt*/)
crates=("${crates[@]%/}")
RUSTDOC=$target/unstable-rustdoc RUSTDOCFLAGS="-Zunstable-options --output-format json" \
  cargo doc --quiet --no-deps --lib "${crates[@]/#/--package=}"
cargo run --quiet --package simt-test-api -- "$target/doc" "$@"
