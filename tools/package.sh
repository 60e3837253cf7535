#!/bin/sh
# Usage: tools/package.sh BUILD OUT
# Makes a Debian package of a finished build, and a source archive of the last commit.
set -eu
umask 022
mkdir -p "$2"
build=$(realpath "$1") out=$(realpath "$2")
version=$("$build/hansa" --version | cut -d' ' -f2)
git archive --prefix="hansa-$version/" --output="$out/hansa-$version.tar.gz" HEAD

root=$build/debian/hansa
rm -rf "$build/debian"
DESTDIR=$root cmake --install "$build" --strip > /dev/null
gzip -9n "$root/usr/share/man/man1/hansa.1"
mkdir "$root/DEBIAN"
echo 'activate-noawait ldconfig' > "$root/DEBIAN/triggers"

# The Python package has the library, the programs and the modules in one folder, as links to those
# above.
python=/usr/lib/python3/dist-packages
DESTDIR=$root cmake --install "$build" --component python --prefix $python > /dev/null
strip --strip-unneeded "$root$python"/hansa/native/libhansa-cli.so
ln -sfr -t "$root$python/hansa/native" "$root/usr/bin/hansa" "$root"/usr/lib/*/libhansa.so \
  "$root"/usr/lib/*/hansa/*

# The services are installed, and left for their owner to enable.
install -Dm644 -t "$root/lib/systemd/system" packaging/*.service
install -Dm644 packaging/hansa.sysusers "$root/usr/lib/sysusers.d/hansa.conf"
for service in site hub; do
  install -Dm644 "packaging/hansa-$service.default" "$root/etc/default/hansa-$service"
  echo "/etc/default/hansa-$service" >> "$root/DEBIAN/conffiles"
done
install -m755 packaging/postinst packaging/prerm "$root/DEBIAN"

# Hansa starts without Python and the modules' many libraries, so those are only recommended. The
# serial build of OpenBLAS would satisfy the linker, but is refused when Hansa starts.
cd "$build"
touch debian/control
needs=$(dpkg-shlibdeps -O -dDepends "$root/usr/bin/hansa" "$root"/usr/lib/*/hansa/hansa-convert \
  -dRecommends "$root"/usr/lib/*/hansa/*.so |
  sed 's/^shlibs://; s/=/: /; s/libopenblas0[^,]*/libopenblas0-pthread/
       /^Recommends/s/$/, python3 (>= 3.10), python3-cffi (>= 1.15), python3-numpy (>= 1:1.23)/')
cat > "$root/DEBIAN/control" <<END
Package: hansa
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The Hansa project
Section: science
Priority: optional
Installed-Size: $(du -sk "$root/usr" | cut -f1)
$needs
Suggests: dataset-fashion-mnist, python3-pandas, python3-venv
Description: federated learning and analytics
 A typed language, compiler and runtime for computing over data that stays with
 its owners: the hansa command, the C library, the Python package and the
 manual.
END
dpkg-deb --root-owner-group --build "$root" "$out"
