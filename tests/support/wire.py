"""Modbus traffic written by scapy, and tshark's view of a capture."""

import shutil
import struct
import subprocess

import numpy as np
import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapWriter

import firstalarm

START = 1_700_000_000
CLIENT, SERVER = "10.0.0.1", "10.0.0.2"
ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def adu(transaction, message):
    message = bytes.fromhex(message) if isinstance(message, str) else message
    return struct.pack("!HHH", transaction, 0, len(message)) + message


def poll(number, start=40):
    return adu(number, struct.pack("!BBHH", 1, 3, start, 2))


def reading(number):
    """Its two registers hold `number` and 1000 more."""
    return adu(number, struct.pack("!BBBHH", 1, 3, 4, number, 1000 + number))


class Talk:
    """One TCP connection. Calling it gives the next frame."""

    def __init__(self, link=ETHER, ip=IP, hosts=(CLIENT, SERVER), ports=(40000, 502), sequence=1000):
        self.link, self.ip, self.hosts, self.ports, self.sent = link, ip, hosts, ports, [sequence, sequence]

    def __call__(self, data=b"", reply=False, flags="PA", at=None):
        way = -1 if reply else 1
        (source, target), (sport, dport) = self.hosts[::way], self.ports[::way]
        tcp = TCP(sport=sport, dport=dport, flags=flags, seq=(self.sent[reply] if at is None else at) % 2**32)
        if at is None:
            self.sent[reply] += len(data) + ("S" in flags)
        packet = self.ip(src=source, dst=target) / tcp / data
        return bytes(packet if self.link is None else self.link / packet)

    def opening(self):
        return [self(flags="S"), self(reply=True, flags="SA")]

    def polls(self, count):
        return [frame for n in range(count) for frame in (self(poll(n)), self(reading(n), reply=True))]


def write(path, frames, times=None, linktype=1, **options):
    """A frame every second, unless `times` gives nanoseconds."""
    tick = 1 if options.get("nano") else 1000
    with RawPcapWriter(str(path), linktype=linktype, **options) as writer:
        writer.linktype = linktype  # scapy takes a link type of 0 for none.
        writer.write_header(None)
        for number, frame in enumerate(frames):
            seconds, rest = divmod((START + number) * 10**9 if times is None else int(times[number]), 10**9)
            writer.write_packet(frame, sec=seconds, usec=rest // tick)
    return path


def columns(capture, *names):
    return capture.read().values[:, capture.layout.columns(names)]


def readings(capture):
    """The first register of each sound reply."""
    reply, malformed, value = columns(capture, "reply", "malformed", "value 0").T
    return value[(reply == 1) & (malformed == 0)].tolist()


def attack_names(capture):
    return np.array([*(attack.name for attack in capture.attacks), ""])[capture.read().attack].tolist()


def decoded(tmp_path, frames, **options):
    return firstalarm.read(write(tmp_path / "made.pcap", frames), **options)


def wireshark(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=True).stdout


def tshark(path, *fields, only="modbus", options=()):
    """For each frame, a list of values for each field."""
    asked = [word for field in fields for word in ("-e", field)]
    lines = wireshark("tshark", "-n", "-r", path, *options, "-Y", only, "-T", "fields", *asked).splitlines()
    return [[cell.split(",") if cell else [] for cell in line.split("\t")] for line in lines]
