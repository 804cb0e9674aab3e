#!/usr/bin/env bash
# What a stranger gets: every crate packages, a program outside the checkout runs from those packages,
# the tutorial works from a git URL, and `cargo install` gives a working `simt`.
#
# All builds share one target folder, so other people's crates are compiled once.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD

source scripts/compilers.sh
if tool=$(missing_compiler); then
  echo "SKIPPED: the release checks need $tool" | tee -a "${SIMT_SKIP_LOG:-/dev/null}"
  exit
fi
use_compilers
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}/release-checks")
export CARGO_TARGET_DIR SIMT_DEVICE=cpu CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
unset SIMT_REBUILD_KERNELS

work=$(mktemp -d "${TMPDIR:-/tmp}/simt-release.XXXXXXXX")
# Cargo keeps a clone of each git URL, under the URL's last part.
repository=$work/simt-release-$$
trap 'rm -rf "$work" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/simt-release-$$-*' EXIT

# Cargo assumes that its git checkouts never change, so `cargo install` would reuse the last run's.
rm -rf "$CARGO_TARGET_DIR"/{debug,release}/{.fingerprint,build,deps}/{lib,}simt*

fail() { echo "release: $*" >&2 && exit 1; }
passed() { echo "$* ($SECONDS s)"; }

crates=(simt*/)
crates=("${crates[@]%/}")
version=$(cargo pkgid --quiet --package simt)
version=${version##*[#@]}

# Writes the program to $work/$1, with each simt library as a dependency from the source $2.
write_program() {
  cp -r tests/release "$work/$1"
  cp Cargo.lock "$work/$1"
  {
    printf '[package]\nname = "program"\nedition = "2024"\n[dependencies]\n'
    for crate in "${crates[@]}"; do
      [[ $crate == simt-build || $crate == simt-cli ]] || echo "$crate = { $2 }"
    done
    printf '[build-dependencies]\nsimt-build = { %s }\n[workspace]\n' "$2"
  } >"$work/$1/Cargo.toml"
}

run_program() {
  local expected="[6.0, 12.0, 18.0] sm_90 gfx90a compute_90 gfx90a" output
  (cd "$work/$1" && cargo build --quiet --workspace)
  output=$("$CARGO_TARGET_DIR/debug/program")
  [[ $output == "$expected" ]] || fail "the program printed '$output', and not '$expected'"
}

run_command() {
  [[ $("$1" --version) == "simt $version" ]] || fail "$1 is not version $version"
  "$1" selftest >"$work/selftest" 2>&1 || fail "$1 selftest failed: $(<"$work/selftest")"
}

# Cargo would verify each package in a build of its own. The one build below covers them all.
cargo package --quiet --allow-dirty --no-verify "${crates[@]/#/--package=}"
write_program packaged "version = \"=$version\""
printf 'members = ["simt-cli-%s"]\nexclude = ["crates"]\n[patch.crates-io]\n' "$version" \
  >>"$work/packaged/Cargo.toml"
for crate in "${crates[@]}"; do
  folder=$work/packaged/crates
  [[ $crate == simt-cli ]] && folder=$work/packaged
  mkdir -p "$folder"
  tar -xmf "$CARGO_TARGET_DIR/package/$crate-$version.crate" -C "$folder"
  for file in LICENSE-APACHE LICENSE-MIT README.md; do
    [[ -s $folder/$crate-$version/$file ]] || fail "the package of $crate lacks $file"
  done
  [[ $crate == simt-cli ]] ||
    echo "$crate = { path = \"crates/$crate-$version\" }" >>"$work/packaged/Cargo.toml"
done
passed "packaged ${crates[*]}"

run_program packaged
run_command "$CARGO_TARGET_DIR/debug/simt"
passed "the program and the command run from the packages"

# A commit of the working tree, so that changes count before they are committed.
git init --quiet "$repository"
git --git-dir "$repository/.git" --work-tree "$root" add --all
git -C "$repository" -c user.name=simt -c user.email=simt@localhost -c commit.gpgSign=false \
  commit --quiet --no-verify --message "The working tree"

# The tutorial as a script: its shell blocks as they are, and each block that names a file as that file.
awk '
  /^```/ { if (file) print "END_OF_FILE"; file = ""; language = language ? "" : substr($0, 4); first = 1; next }
  language == "sh" { print }
  language && first && $1 == "//" { file = $2; print "cat >" file " <<\"END_OF_FILE\"" }
  file { print }
  { first = 0 }
' docs/tutorial.md >"$work/tutorial.sh"
# Without the compilers, the steps after the one that commits the images show that they need none.
sed -i '/^SIMT_REBUILD_KERNELS=1/a export SIMT_{NVRTC,HIPRTC}_LIBRARY=/missing SIMT_RUST_SRC=/missing' "$work/tutorial.sh"
(cd "$work" && SIMT=file://$repository CARGO_PROFILE_RELEASE_OPT_LEVEL=0 bash -e tutorial.sh) >"$work/tutorial.log" 2>&1 ||
  fail "the tutorial failed: $(tail -n 40 "$work/tutorial.log")"
answer=$(sed -n '/^```text/{n;p}' docs/tutorial.md)
[[ $(grep -cF "$answer" "$work/tutorial.log") == 2 ]] && grep -q 'large_sums_are_clamped ... ok' "$work/tutorial.log" ||
  fail "the tutorial did not print '$answer' twice and pass its test: $(tail -n 40 "$work/tutorial.log")"
passed "the tutorial works from a git URL"

(cd "$work" && cargo install --quiet --debug --locked --root installed --git "file://$repository" simt-cli)
run_command "$work/installed/bin/simt"
passed "cargo install gives a working simt"
