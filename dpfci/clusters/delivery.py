"""Gets a job to each worker. The coordinator sends it once, and workers fetch it from each other."""

from __future__ import annotations

import asyncio
import copy
import warnings
from dataclasses import dataclass

import distributed

from dpfci.clusters import resident
from dpfci.clusters.member import CutOff, Member
from dpfci.clusters.roster import Roster
from dpfci.scheduling.task import Job


@dataclass
class _Parcel:
    """The packed job, as a result on one worker. It is kept only while others fetch it."""

    source: Member
    future: distributed.Future
    fetching: int = 0


class Delivery:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._parcel: _Parcel | None = None

    async def deliver(self, roster: Roster, member: Member, holders: list[Member]) -> None:
        """Load the job on a worker, from one of its `holders` if there are any."""
        if not (self._parcel and self._parcel.fetching and not self._parcel.source.gone.done()):
            self._parcel = (
                _Parcel(holders[0], roster.pin(holders[0], resident.pack, holders[0].token))
                if holders
                else self._upload(roster, member)
            )
        parcel = self._parcel
        while not await self._load(roster, member, parcel):
            parcel = self._upload(roster, member)

    def _upload(self, roster: Roster, member: Member) -> _Parcel:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return _Parcel(member, roster.pin(member, copy.copy, resident.packed(self._job)))

    async def _load(self, roster: Roster, member: Member, parcel: _Parcel) -> bool:
        """False if the parcel's source has gone, or the worker cannot reach it."""
        parcel.fetching += 1
        loading = asyncio.ensure_future(
            roster.call(member, resident.load, member.token, parcel.future, member.cores)
        )
        try:
            if parcel.source is not member:
                await asyncio.wait([loading, parcel.source.gone], return_when="FIRST_COMPLETED")
                if parcel.source.gone.done() and (not loading.done() or loading.exception()):
                    return False
            await loading
            return True
        except CutOff:
            return False
        finally:
            loading.cancel()
            parcel.fetching -= 1
            if not parcel.fetching:
                parcel.future.release()
