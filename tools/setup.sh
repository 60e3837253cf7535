#!/bin/sh
# Usage: tools/setup.sh GROUP...
# Installs what the groups need and this machine lacks. Without apt, lists it and fails.
set -eu

library() { pkg-config --exists "$1"; }
header() { echo "#include <$1>" | "${CC:-cc}" -E -; }
in_r() { Rscript -e "stopifnot(nzchar(system.file(package = '$1')))"; }
# The serial build has the same name, and gives wrong results when two threads call it.
threaded_openblas() { library openblas && ! pkg-config --libs openblas | grep -q serial; }

# group | Debian package | what it is called elsewhere | a command that succeeds if it is there
needs='
build|build-essential|a C11 compiler|header stdio.h
build|cmake|CMake 3.18 or later|command -v cmake
build|pkg-config|pkg-config|command -v pkg-config
build|libopenblas-pthread-dev|OpenBLAS, built with pthreads|threaded_openblas
build|libprotobuf-c-dev|protobuf-c|library libprotobuf-c
build|protobuf-c-compiler|the protobuf-c compiler|command -v protoc-gen-c
build|libsodium-dev|libsodium|library libsodium
build|libjson-c-dev|json-c|library json-c
build|zlib1g-dev|zlib|library zlib
build|libsqlite3-dev|SQLite|library sqlite3
build|libutf8proc-dev|utf8proc|library libutf8proc
build|libzip-dev|libzip|library libzip
build|libexpat1-dev|Expat|library expat
build|libreadstat-dev|ReadStat|header readstat.h
modules|libgrpc-dev|gRPC|library grpc
modules|libssl-dev|OpenSSL 3|library libcrypto
modules|libopenmpi-dev|Open MPI|library ompi-c
modules|openmpi-bin|mpirun|command -v mpirun
test|libcriterion-dev|Criterion|library criterion
test|time|GNU time|test -x /usr/bin/time
test|locales|the sources of locales|test -f /usr/share/i18n/locales/tr_TR
test|r-cran-jsonlite|R, with jsonlite|in_r jsonlite
test|r-cran-survival|the R package survival|in_r survival
test|r-cran-lme4|the R package lme4|in_r lme4
test|r-cran-mass|the R package MASS|in_r MASS
test|r-cran-sandwich|the R package sandwich|in_r sandwich
test|r-cran-glmnet|the R package glmnet|in_r glmnet
test|r-cran-metafor|the R package metafor|in_r metafor
lint|clang-format|clang-format|command -v clang-format
lint|clang-tidy|clang-tidy|command -v clang-tidy
python|python3-venv|Python 3.10 or later, with venv|python3 -c "import ensurepip"
isolate|iproute2|the ip command|command -v ip
aarch64|gcc-aarch64-linux-gnu|a cross-compiler for aarch64|command -v aarch64-linux-gnu-gcc
aarch64|qemu-user|qemu-user|command -v qemu-aarch64
aarch64|mmdebstrap|mmdebstrap|command -v mmdebstrap
fuzz|clang|Clang|command -v clang
fuzz|libclang-rt-dev|libFuzzer|ls "$(clang --print-runtime-dir)"/libclang_rt.fuzzer*
fuzz|llvm|llvm-symbolizer|command -v llvm-symbolizer
coverage|gcovr|gcovr|command -v gcovr
package|dpkg-dev|dpkg-shlibdeps|command -v dpkg-shlibdeps
package|git|Git|command -v git
demo|dataset-fashion-mnist|Fashion-MNIST in IDX files|test -d /usr/share/datasets/fashion-mnist
'

packages='' names=''
while IFS='|' read -r group package name probe; do
  case " $* " in *" $group "*) ;; *) continue ;; esac
  if ! eval "$probe" >/dev/null 2>&1; then
    packages="$packages $package"
    names="$names
  $name (Debian: $package)"
  fi
done <<END
$needs
END
[ -n "$packages" ] || exit 0

sudo=''
[ "$(id -u)" = 0 ] || sudo=sudo
if ! command -v apt-get >/dev/null || ! command -v "${sudo:-apt-get}" >/dev/null; then
  echo "Install these, with the libraries' headers, and try again:$names" >&2
  exit 1
fi

echo "Installing${sudo:+ with sudo}:$packages" >&2
# One unreachable source fails the update, while the others may still have all that is needed.
$sudo apt-get update -qq || true
# shellcheck disable=SC2086 # one word for each package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
