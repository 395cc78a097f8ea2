"""All that a copy of a directory tree has to keep, as a value to compare."""

import hashlib
import os
import stat
from contextlib import contextmanager


@contextmanager
def readable(path, mode):
    is_closed = not stat.S_ISLNK(mode) and os.geteuid() != 0 and mode & 0o500 != 0o500
    if is_closed:
        path.chmod(stat.S_IMODE(mode) | 0o500)
    yield
    if is_closed:
        path.chmod(stat.S_IMODE(mode))


def digest(path, size):
    """Of the stretches that hold data, and of where they lie."""
    hashed = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        at = 0
        while at < size:
            try:
                at = file.seek(at, os.SEEK_DATA)
            except OSError:
                break
            data = file.read(
                min(os.lseek(file.fileno(), at, os.SEEK_HOLE) - file.seek(at), 1 << 20)
            )
            hashed.update(b"%d:%b" % (at, data))
            at += len(data)
    return hashed.hexdigest()


def describe(top):
    """By path. Each entry lists all its names, so that hard links show."""
    entries, names = {}, {}

    def visit(path):
        info, name = path.lstat(), str(path.relative_to(top))
        entry = entries[name] = {"mode": stat.filemode(info.st_mode), "mtime": info.st_mtime_ns}
        entry["names"] = names.setdefault(info.st_ino, [])
        entry["names"].append(name)
        with readable(path, info.st_mode):
            if stat.S_ISLNK(info.st_mode):
                entry["target"] = os.readlink(path)
            else:
                entry["xattrs"] = {key: os.getxattr(path, key) for key in os.listxattr(path)}
            if stat.S_ISREG(info.st_mode):
                entry["content"] = info.st_size, digest(path, info.st_size)
            if stat.S_ISDIR(info.st_mode):
                for child in sorted(path.iterdir()):
                    visit(child)

    visit(top)
    return entries


def workspace_of(session):
    return session.gateway.state_dir / "workspaces" / session.id
