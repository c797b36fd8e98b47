"""Writing commands that a user can paste."""

import shlex
import subprocess
import sys


def shell_words(*words: object) -> str:
    """Join words, quoted for this system's shell. cmd.exe would keep POSIX's single quotes."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if sys.platform == "win32" else shlex.join(texts)
