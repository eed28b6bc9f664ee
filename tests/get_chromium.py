"""Make sure that the browser tests have a Chromium: the system's, or else Playwright's own."""

import os
import shutil
import subprocess
import sys

if not shutil.which("chromium"):
    if shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        install = ["apt-get", "install", "-qq", "-y", "--no-install-recommends", "chromium"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    elif "--system-only" not in sys.argv:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
