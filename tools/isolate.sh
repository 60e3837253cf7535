#!/bin/sh
# Usage: tools/isolate.sh COMMAND...
# Runs it with only a loopback network, and ends all that it started. TFF's runtime and Ray are
# servers that listen on every address, and that outlive the program.
exec unshare --map-root-user --net --pid --kill-child \
  sh -c 'ip link set lo up && "$@"' isolate "$@"
