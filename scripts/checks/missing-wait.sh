#!/usr/bin/env bash
# Shows that the ordering tests can fail: in a copy of the source from which the tracker's wait for
# other streams is removed, the random programs and the model check must each find a race.
set -euo pipefail
cd "$(dirname "$0")/../.."

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
copy=$CARGO_TARGET_DIR/missing-wait
rm -rf "$copy"
mkdir -p "$copy"
tar -c --exclude-caches-all --exclude=./{.git,dist,target} --exclude="$(basename "$copy")" . |
  tar -x -C "$copy"
cd "$copy"

# Under another version, the copy shares built dependencies with the original and nothing else.
sed -i -E 's/^version = ".*"/version = "0.0.0"/; s/(path = "simt.*version = ")=[^"]*/\1=0.0.0/' Cargo.toml

replace() {
  local file=$1 old=$2 new=$3
  grep -q "$old" "$file" || { echo "'$old' is no longer in $file" && exit 1; }
  sed -i "s/$old/$new/" "$file"
}
replace simt-core/src/order/held.rs 'timeline.raw_stream().wait_for(' 'Ok::<_, S::Error>('
# Without the wait, memory would be freed under work that still uses it, and the test could crash
# before it reports anything. So the copy frees nothing that work may use.
replace simt-core/src/pool/disposal.rs 'Some(destroy) if is_idle' 'Some(destroy) if is_idle \&\& false'

must_report() {
  local suite=$1 filter=$2 race=$3 output
  if output=$(SIMT_DEVICE=cpu cargo test --quiet --package simt-test-conformance --test "$suite" "$filter" 2>&1); then
    echo "$suite passed without the wait" && return 1
  fi
  grep -m1 "$race" <<<"$output" || { echo "$output" && return 1; }
}

# Whether one program races is up to the scheduler, so they go on until one does.
SIMT_RANDOM_SECONDS=900 must_report random random_programs 'and the model has'
must_report model '' 'races with'
