"""One simulated node: a real replica, driven as the real node drives it, on a disk that can fail."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from random import Random

from refundnet_protocol.genesis import Genesis
from refundnet_protocol.keys import SigningKey
from refundnet_protocol.operation import Operation
from refundnet_protocol.replica import KEEP_MS, KeyInUse, Output, Replica, Status, SubmitResult
from refundnet_protocol.seams import REAL
from refundnet_protocol.versions import NEWEST_VERSION
from refundnet_testnet.sim.clock import Clock
from refundnet_testnet.sim.disk import Disk
from refundnet_testnet.sim.network import Channel, Network

# Any date would do.
START_UNIX_MS = 1_800_000_000_000


class CrashPoint(StrEnum):
    BEFORE_STORING = "before storing"
    BEFORE_SYNCING = "between storing and syncing"
    BEFORE_SENDING = "between syncing and sending"
    WHILE_SENDING = "halfway through sending"


class Conduct:
    """How a machine behaves. This one is honest; liars override it."""

    honest = True

    def started(self, replica: Replica) -> None:
        """A liar may tamper with its replica's new parts here."""

    def heeds(self, frame: bytes) -> bool:
        return True

    def submit(self, replica: Replica, operations: Sequence[Operation], now_ms: int) -> list[SubmitResult]:
        return replica.add_operations(operations, now_ms)

    def sends(self, output: Output) -> list[tuple[bytes, bytes]]:
        return output.sends


class Machine:
    def __init__(
        self, genesis: Genesis, key: SigningKey, clock: Clock, network: Network, random: Random
    ) -> None:
        self.genesis = genesis
        self.key = key
        self.index = len(network.machines)
        network.machines.append(self)
        self.conduct = Conduct()
        self.disk = Disk()
        self.replica: Replica | None = None
        self.channels: dict[bytes, Channel] = {}
        self.keep_ms = KEEP_MS
        self.seams = REAL
        # The newest protocol version that its release supports.
        self.newest_version = NEWEST_VERSION
        self.has_left = False
        # It stopped on finding its key in use, and does not start until its operator clears this.
        self.key_in_use = False
        self.skew_ms = 0
        # How long it lets events gather before it flushes.
        self.batch_ms = 2
        # Each is called with every output that was stored, and with what was sent of it.
        self.observers: list[Callable[[Machine, Output], None]] = []
        self.on_key_in_use: Callable[[Machine], None] = lambda machine: None
        self._clock = clock
        self._network = network
        self._random = random
        self._flush_ms: int | None = None
        self._backlog: list[Callable[[], None]] | None = None
        self._planned_crash: tuple[CrashPoint, bool] | None = None

    def __str__(self) -> str:
        return f"node {self.index}"

    @property
    def wall_ms(self) -> int:
        return START_UNIX_MS + self._clock.now_ms + self.skew_ms

    @property
    def answers(self) -> bool:
        """Whether agents can use it."""
        return self.replica is not None and self._backlog is None and not self.replica.restoring

    @property
    def status(self) -> Status | None:
        return self.replica.status(self.wall_ms) if self.replica else None

    def start(self) -> None:
        self._planned_crash = None
        if self.replica is None and not (self.has_left or self.key_in_use):
            # A real node syncs its database on opening it.
            self.disk.write((), sync=True)
            nonce = self._random.randbytes(16)
            self.replica = Replica(
                self.genesis,
                self.disk.store,
                self.key,
                nonce,
                self.wall_ms,
                keep_ms=self.keep_ms,
                seams=self.seams,
                newest_version=self.newest_version,
            )
            self._clock.note(f"{self} starts at height {self.replica.ledger.height}")
            self.conduct.started(self.replica)
            self._network.redial(self)
            self._flush_in(0)

    def crash(self, power_loss: bool = False) -> None:
        self.replica = self._backlog = self._flush_ms = self._planned_crash = None
        lost = self._random.randint(0, self.disk.unsynced) if power_loss else 0
        if power_loss:
            self.disk.lose(lost)
        self._clock.note(f"{self} crashes" + (f", losing {lost} unsynced transactions" if power_loss else ""))
        for channel in list(self.channels.values()):
            self._network.hang_up(self, channel.receiver)

    def leave(self) -> None:
        self._clock.note(f"{self} leaves for good")
        self.has_left = True
        self.crash()

    def upgrade(self) -> None:
        """Install the newest release, and restart on it if the machine is running."""
        self._clock.note(f"{self} gets the newest release")
        self.newest_version = NEWEST_VERSION
        if self.replica:
            self.crash()
            self.start()

    def crash_at(self, point: CrashPoint, power_loss: bool) -> None:
        """Crash within the next flush that has something both to store and to send."""
        self._planned_crash = (point, power_loss)

    def pause(self) -> None:
        if self.replica and self._backlog is None:
            self._backlog = []

    def resume(self) -> None:
        backlog, self._backlog = self._backlog, None
        for event in backlog or ():
            event()
        self._flush_in(0)

    def peer_connected(self, peer: bytes, newest_version: int = NEWEST_VERSION) -> None:
        self._handle(lambda replica: replica.peer_connected(peer, self.wall_ms, newest_version))

    def peer_gone(self, peer: bytes) -> None:
        self._handle(lambda replica: replica.peer_gone(peer, self.wall_ms))

    def receive(self, peer: bytes, frame: bytes) -> None:
        if self._backlog is not None:
            self._backlog.append(lambda: self.receive(peer, frame))
        elif self.replica and self.conduct.heeds(frame):
            try:
                self.replica.receive(peer, frame, self.wall_ms)
            except KeyInUse as error:
                self._clock.note(f"{self} stops: {error}")
                self.key_in_use = True
                self.crash()
                self.on_key_in_use(self)
            self._flush_in(self.batch_ms)

    def submit(self, operations: Sequence[Operation]) -> list[SubmitResult] | None:
        """None if the machine does not answer."""
        if self.replica is None or not self.answers:
            return None
        self._flush_in(self.batch_ms)
        return self.conduct.submit(self.replica, operations, self.wall_ms)

    def _handle(self, event: Callable[[Replica], None]) -> None:
        if self._backlog is not None:
            self._backlog.append(lambda: self._handle(event))
        elif self.replica:
            event(self.replica)
            self._flush_in(self.batch_ms)

    def _flush_in(self, delay_ms: int) -> None:
        due_ms = self._clock.now_ms + delay_ms
        if self._flush_ms is None or due_ms < self._flush_ms:
            self._flush_ms = due_ms
            self._clock.after(delay_ms, self._flush)

    def _flush(self) -> None:
        if self._flush_ms != self._clock.now_ms:
            return
        self._flush_ms = None
        if self.replica is None or self._backlog is not None:
            return
        parts = self.replica.parts
        output = self.replica.flush(self.wall_ms)
        if self.replica.parts is not parts:
            self.conduct.started(self.replica)
        if self._planned_crash and output.writes and output.sends:
            self._crash_within(output, *self._planned_crash)
            return
        self.disk.write(output.writes, output.sync)
        self._release(output, self.conduct.sends(output))
        self._flush_in(max(1, output.wake_after_ms))

    def _release(self, output: Output, sends: list[tuple[bytes, bytes]]) -> None:
        output.sends = sends
        for observe in self.observers:
            observe(self, output)
        for peer, frame in sends:
            if channel := self.channels.get(peer):
                self._network.send(channel, frame)
        for peer, _ in output.drops:
            if channel := self.channels.get(peer):
                self._network.hang_up(self, channel.receiver)

    def _crash_within(self, output: Output, point: CrashPoint, power_loss: bool) -> None:
        self._clock.note(f"{self} is struck {point}")
        if point is CrashPoint.BEFORE_STORING or (point is CrashPoint.BEFORE_SYNCING and power_loss):
            self.crash(power_loss)
            return
        self.disk.write(output.writes, output.sync and point is not CrashPoint.BEFORE_SYNCING)
        if point is CrashPoint.WHILE_SENDING:
            sends = self.conduct.sends(output)
            # These are delivered at once, since a frame in flight would be lost with the connection.
            for peer, frame in sends[: self._random.randint(1, len(sends))] if sends else ():
                if (channel := self.channels.get(peer)) and not self._network.mutes.get(channel.pair):
                    self._network.deliver(channel, frame)
        self._release(output, [])
        self.crash(power_loss)
