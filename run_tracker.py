#!/usr/bin/env python3
"""The same as `posestream track`."""

import sys

from tracker.cli import main

if __name__ == "__main__":
    main(["track", *sys.argv[1:]])
