#!/bin/sh
# Usage: tools/test_aarch64.sh FOLDER
# Cross-compiles for aarch64 against Debian's libraries, and runs the kernel tests under qemu-user.
set -eu
mkdir -p "$1"
build=$(realpath "$1")
root=$build/root
libraries=$root/usr/lib/aarch64-linux-gnu

if [ ! -d "$libraries" ]; then
  packages=$(sed -n 's/^build|\([^|]*-dev\)|.*/\1/p' tools/setup.sh | paste -sd,)
  mmdebstrap --quiet --variant=extract --arch=arm64 --include="libc6-dev,libgcc-12-dev,$packages" \
    bookworm "$root"
  # Nothing was configured, so links that start at / must be pointed into the folder.
  find "$root" -type l -lname '/*' -exec sh -c 'ln -sfnr "$0$(readlink "$1")" "$1"' "$root" {} \;
fi

export PKG_CONFIG_SYSROOT_DIR="$root"
export PKG_CONFIG_LIBDIR="$libraries/pkgconfig:$libraries/openblas-pthread/pkgconfig"
cmake -S . -B "$build" --log-level=WARNING -DHANSA_WERROR=ON \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT="$root" \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER
cmake --build "$build" --parallel "$(nproc)" --target hansa
aarch64-linux-gnu-gcc --sysroot="$root" -O2 -D_GNU_SOURCE -Iinclude -Isrc -Itests/forking \
  tests/forking/main.c tests/unit/kernels/*.c "$build/libhansa.a" -o "$build/kernel_tests" \
  -Wl,-rpath,"$libraries/openblas-pthread" $(pkg-config --cflags --libs openblas libsodium) -lm
qemu-aarch64 -L "$root" "$build/kernel_tests"
qemu-aarch64 -L "$root" "$build/hansa" train synthetic --model mlp:32 --rounds 3
