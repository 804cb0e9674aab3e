#!/usr/bin/env bash
# The committed kernel images are what today's sources, dialect and options compile to.
set -euo pipefail
cd "$(dirname "$0")/../.."

source scripts/compilers.sh
if tool=$(missing_compiler); then
  echo "SKIPPED: checking the committed images needs $tool" | tee -a "${SIMT_SKIP_LOG:-/dev/null}"
  exit
fi
scripts/kernels --check
