#!/usr/bin/env bash
# The committed kernel images are what today's sources, dialect and options compile to.
set -euo pipefail
cd "$(dirname "$0")/../.."

for tool in cuda-12 rocm-6; do
  if ! scripts/tools --path "$tool" >/dev/null; then
    echo "SKIPPED: checking the committed images needs $tool" | tee -a "${SIMT_SKIP_LOG:-/dev/null}"
    exit
  fi
done
scripts/kernels --check
