"""A disk that forgets whatever was not synced, by the journal that shim.cc keeps."""

import os
import shutil

from tests.support.processes import faults


class Disk:
    def __init__(self, folder, chance, **more_faults):
        self.root = folder / "disk"
        self.journal = folder / "journal"
        self.chance = chance
        self.env = faults(root=self.root, journal=self.journal, sync_ms=3, **more_faults)
        self.root.mkdir()
        self.take_as_synced()

    def take_as_synced(self):
        shutil.rmtree(self.journal, ignore_errors=True)
        self.journal.mkdir()
        self.folders = self.list_folders()
        self.sizes = {file.name: file.stat().st_size for file in self.journal.iterdir()}

    def list_folders(self):
        listed = {}
        for path in [self.root, *self.root.rglob("*")]:
            name = "folder" if path.is_dir() else str(path.stat().st_ino)
            listed.setdefault(str(path.parent), {})[path.name] = name
            if path.is_file() and not (self.journal / name).exists():
                os.link(path, self.journal / name)
        return listed

    def cut_power(self):
        """Its processes must be dead. Unsynced names, and unsynced bytes, may or may not last."""
        log = self.journal / "log"
        for line in log.read_text().splitlines() if log.exists() else []:
            kind, name, *rest = line.split()
            if kind == "file":
                self.sizes[name] = int(rest[0])
            else:
                self.folders[name] = dict(entry.split("=") for entry in rest)
        if self.chance.random() < 0.4:
            self.folders = self.list_folders()
        shutil.rmtree(self.root)
        self.rebuild(self.root, torn=self.chance.random() < 0.5)
        self.take_as_synced()

    def rebuild(self, folder, torn):
        folder.mkdir()
        for name, inode in self.folders.get(str(folder), {}).items():
            if inode == "folder":
                self.rebuild(folder / name, torn)
            elif (self.journal / inode).exists():
                data, safe = (self.journal / inode).read_bytes(), self.sizes.get(inode, 0)
                kept = self.chance.randint(safe, max(safe, len(data))) if torn else safe
                (folder / name).write_bytes(data[:kept])
