"""An export, from the engines' first message to their last."""

from tests.cheating.engines import CompleteRendezvous, WithEngines
from tests.online.export.memory_files import MemoryFiles
from tests.online.export.reader import BadMac, recombine
from triplemint.online.engine.runner import Observer
from triplemint.online.export.request import ExportRequest
from triplemint.online.export.run import run_export


class _WithoutSpares(ExportRequest):
    @property
    def counts(self):
        return {"triples": 1, "bits": 1, "inputs": 1, "inverses": 1}


class Exporting(WithEngines):
    def __init__(self, *arguments):
        super().__init__("orlandi", *arguments)

    async def play(self, adversary):
        self._files = {party: MemoryFiles() for party in self.engines}

        async def side(channel):
            engine, files = self.engines[channel.party], self._files[channel.party]
            await run_export(engine, CompleteRendezvous(channel), "export", _WithoutSpares(), files, Observer())
            return files

        return await adversary.run(side)

    async def judge(self, adversary, results):
        if not self.finished(results):
            return
        assert all(self._files[party].synced for party in self.honest), "wrong output: an honest party lacks its files"
        if not self._files[self.cheater].synced:
            # It stopped early, and could as well have deleted its files.
            return
        try:
            found = recombine(list(self._files.values()))
        except BadMac:
            # A party that sends one seed and uses another corrupts its own shares, as it could on its own disk.
            if not (adversary.fault and adversary.fault.spot.kind == "seed"):
                raise
        else:
            assert list(map(len, (found.triples, found.bits, found.inverses, *found.masks))) == [1] * 6
