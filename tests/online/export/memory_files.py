class MemoryFiles(dict):
    """The `Files` of an export, as bytes by name."""

    synced = False

    async def append(self, file, data):
        assert not self.synced
        self[file] = self.get(file, b"") + data

    async def sync(self):
        self.synced = True
