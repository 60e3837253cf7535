#!/bin/sh
# Usage: tools/isolate.sh COMMAND...
# Runs it with only a loopback network, and ends all that it started. TFF's runtime is a server that
# listens on every address, and that outlives the program.
exec unshare --map-root-user --net --pid --kill-child \
  sh -c 'ip link set lo up && "$@"' isolate "$@"
