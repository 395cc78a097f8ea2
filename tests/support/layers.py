"""Trees that are large enough to be shared as layers, and what a jail sees of them."""

from pathlib import Path

from . import trees

# Gives a kernel `seen(path)`: trees.describe, as far as a jail can read, without a kernel's own.
SEEING = (
    Path(trees.__file__).read_text()
    + """
import mmap, random, shutil, sqlite3, subprocess
from pathlib import Path
def seen(top):
    return describe(Path(top))
def is_overlay(path):
    return subprocess.check_output(['stat', '-fc%T', path], text=True) == 'overlayfs\\n'
"""
)

BULK_BYTES = 5 << 20

BUILD = f"""
os.makedirs('work/dir/inner'); os.makedirs('work/other')
Path('work/bulk').write_bytes(b'x' * {BULK_BYTES})
for name in ['kept', 'edited', 'removed', 'dir/inner/file', 'other/file', 'twin']:
    Path('work', name).write_text(name)
os.link('work/twin', 'work/dir/twin'); os.symlink('dir/inner', 'work/link')
"""


def stored_bytes(state_dir, *folders):
    """Of the files beneath those folders, each counted once."""
    infos = [each.lstat() for folder in folders for each in (state_dir / folder).rglob("*")]
    return sum({info.st_ino: info.st_size for info in infos}.values())


def remains(state_dir):
    return [
        each for name in ("layers", "overlays", "views") for each in state_dir.glob(f"{name}/*")
    ]
