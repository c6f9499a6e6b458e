"""A flow as the times of its packets, and the 24 time features that CICFlowMeter derives from them.

The attacker moves packets, never features, so whatever it arrives at is a flow that could exist.
A timeline is `gaps`, the whole microseconds before each packet (0 for the first), and `forward`, each
packet's direction. Features are in the order of `TIME_FEATURES`.
"""

import math

import numpy as np

from firstalarm.replay.compiling import compiled
from firstalarm.replay.events import Bools, Floats, Ints

# Where each feature, or each run of (mean, std, max, min), stands.
DURATION, RATE, FLOW, FORWARD_TOTAL, FORWARD, BACKWARD_TOTAL, BACKWARD, ACTIVE, IDLE = (
    *(0, 1, 2),
    *(6, 7, 11, 12),
    *(16, 20),
)
MEAN, STD, MAX, MIN = range(4)
WIDTH = 24
# A longer gap ends an active period.
IDLE_AFTER = 5e6
# Files round their statistics, so a bound is met to within this share.
SLACK = 1e-9
FITTING_MOVES = 300
# A timeline that is still outside its class's ranges gets this many times the moves.
PERSISTENCE = 20
TRIES_PER_STEP = 24

# Count, sum, sum of squares, max and min.
Tally = tuple[float, float, float, float, float]
_EMPTY = (0.0, 0.0, 0.0, 0.0, math.inf)


@compiled
def _draw(state: Ints) -> float:
    """SplitMix64. Each flow has its own state, so no result depends on which flows share a batch."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    mixed = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@compiled
def _add(tally: Tally, gap: float) -> Tally:
    return tally[0] + 1, tally[1] + gap, tally[2] + gap * gap, max(tally[3], gap), min(tally[4], gap)


@compiled
def _statistics(tally: Tally) -> tuple[float, float, float, float]:
    count, total, squares, largest, least = tally
    if count == 0:
        return 0.0, 0.0, 0.0, 0.0
    spread = 0.0 if largest == least else max(squares - total * total / count, 0.0) / (count - 1)
    return total / count, math.sqrt(spread), largest, least


@compiled
def measure(gaps: Floats, forward: Bools, out: Floats) -> None:
    """Write a timeline's features. As in CICFlowMeter, the last active period is not counted."""
    flow = sent = received = active = idle = _EMPTY
    now = active_since = last_sent = 0.0
    last_received = -1.0
    for packet in range(1, len(gaps)):
        gap = gaps[packet]
        flow = _add(flow, gap)
        if gap > IDLE_AFTER:
            idle = _add(idle, gap)
            if now > active_since:
                active = _add(active, now - active_since)
            active_since = now + gap
        now += gap
        if forward[packet]:
            sent = _add(sent, now - last_sent)
            last_sent = now
        else:
            if last_received >= 0:
                received = _add(received, now - last_received)
            last_received = now
    out[DURATION], out[RATE] = now, len(gaps) * 1e6 / now
    out[FORWARD_TOTAL], out[BACKWARD_TOTAL] = sent[1], received[1]
    for at, tally in ((FLOW, flow), (FORWARD, sent), (BACKWARD, received), (ACTIVE, active), (IDLE, idle)):
        out[at + MEAN], out[at + STD], out[at + MAX], out[at + MIN] = _statistics(tally)


@compiled
def _outside(features: Floats, low: Floats, high: Floats) -> float:
    """How far the features are from their ranges: 0 inside them all."""
    distance = 0.0 if features[DURATION] > 0 else float(WIDTH)
    for column in range(WIDTH):
        value = features[column]
        if value < low[column] * (1 - SLACK):
            distance += 1 - value / low[column]
        elif value > high[column] * (1 + SLACK):
            distance += 1 - max(high[column], 0.0) / max(value, SLACK)
    return distance


@compiled
def _sketch(target: Floats, forward_packets: int, gaps: Floats, forward: Bools) -> None:
    """Gaps with the flow's own total, spread, max and min, and directions that take turns."""
    count, least, largest = len(gaps) - 1, target[FLOW + MIN], target[FLOW + MAX]
    total = np.ceil(target[DURATION])
    squares = target[FLOW + STD] ** 2 * (count - 1) + total * total / count
    for packet in range(1, count + 1):
        left = count + 1 - packet
        gap = total / left + math.sqrt(max(squares / left - (total / left) ** 2, 0.0) * (left - 1))
        if left > 1:
            gap = least if packet == 1 else largest if packet == 2 else min(gap, largest)
        gap = max(np.rint(min(gap, total - (left - 1) * least)), 0.0)
        gaps[packet] = gap
        total, squares = total - gap, squares - gap * gap
    for packet in range(count + 1):
        forward[packet] = packet * forward_packets % (count + 1) < forward_packets


@compiled
def rebuild(
    targets: Floats,
    forward_packets: Ints,
    edges: Ints,
    low: Floats,
    high: Floats,
    states: Ints,
    gaps: Floats,
    forward: Bools,
    inside: Bools,
) -> None:
    """Find for each flow a timeline of its own duration whose features are near `targets` and in range.

    A record does not hold its packets' times, so this is a local search. Flow n has the packets from
    `edges[n]` to `edges[n + 1]`. `inside` says whether it ended within `low` and `high`.
    """
    features = np.empty(WIDTH)
    for flow in range(len(targets)):
        own, sides = gaps[edges[flow] : edges[flow + 1]], forward[edges[flow] : edges[flow + 1]]
        target, state, count = targets[flow], states[flow : flow + 1], len(own) - 1
        _sketch(target, forward_packets[flow], own, sides)
        best = math.inf
        for move in range(FITTING_MOVES * PERSISTENCE):
            one, other = 1 + int(_draw(state) * count), 1 + int(_draw(state) * count)
            before = own[one], own[other], sides[one], sides[other]
            kind, both = _draw(state) if move else 1.0, own[one] + own[other]
            if kind < 0.25:
                sides[one], sides[other] = sides[other], sides[one]
            elif kind < 0.45:
                own[one], own[other] = own[other], own[one]
            elif kind < 0.55:
                own[one], own[other], sides[one], sides[other] = before[1], before[0], before[3], before[2]
            elif kind < 1 and one != other:
                known = target[(FLOW, FORWARD, BACKWARD, ACTIVE, IDLE)[int(_draw(state) * 5)] + MIN]
                own[one] = min(np.rint(known if kind < 0.8 else (both + 1) * _draw(state) ** 2), both)
                own[other] = both - own[one]
            measure(own, sides, features)
            outside = _outside(features, low[flow], high[flow])
            loss = 10 * outside + (outside > 0)
            for column in range(WIDTH):
                loss += abs(features[column] - target[column]) / (features[column] + target[column] + 1)
            if loss <= best:
                best, inside[flow] = loss, outside == 0
            else:
                own[one], own[other], sides[one], sides[other] = before
            if count == 1 or (inside[flow] and (move >= FITTING_MOVES or best < 1e-6)):
                break


@compiled
def _move(
    gaps: Floats, forward: Bools, low: Floats, high: Floats, reach: float, state: Ints, out: Floats
) -> None:
    """One random change of timing. `reach`, up to 1, is how far it goes."""
    count, kind = len(gaps) - 1, int(_draw(state) * 8)
    one, other, share = 1 + int(_draw(state) * count), 1 + int(_draw(state) * count), _draw(state)
    duration, longest = 0.0, 1
    for packet in range(count + 1):
        out[packet] = gaps[packet]
        duration += gaps[packet]
        longest = packet if gaps[packet] > gaps[longest] else longest
    if kind == 0:  # Pause at another place.
        one = longest if share < 0.5 else one
        out[one], out[other] = gaps[other], gaps[one]
        return
    # Every other change draws a value from one of the class's ranges, evenly in its logarithm.
    floor, ceiling = (FLOW + MIN, FLOW + MAX)
    if kind <= 2:
        floor = ceiling = DURATION
    elif kind == 3:
        floor = ceiling = (FLOW, FORWARD, BACKWARD)[int(_draw(state) * 3)] + MIN
    elif kind == 4:
        floor, one = FLOW + MAX, longest
    least = max(low[floor], 0.0) + 1
    value = least * ((max(high[ceiling], 0.0) + 1) / least) ** share
    factor = (value / (duration + 1)) ** reach
    for packet in range(1, count + 1):
        gap = gaps[packet]
        if kind == 1 or (kind == 2 and forward[packet]):  # Change the pace of all packets, or of those sent.
            out[packet] = np.rint(gap * factor)
        elif (kind == 3 and gap < value) or (kind > 3 and packet == one):  # Pad short gaps, or set one.
            out[packet] = np.rint((gap + 1) * (value / (gap + 1)) ** reach - 1)
    if kind == 7 and one != longest:  # Keep the duration.
        out[longest] = max(out[longest] + gaps[one] - out[one], 0.0)


@compiled
def step(
    flows: Ints,
    states: Ints,
    edges: Ints,
    gaps: Floats,
    forward: Bools,
    low: Floats,
    high: Floats,
    shortest: Floats,
    longest: Floats,
    keep: bool,
    features: Floats,
) -> None:
    """Write the features of each flow after one step within its ranges. `keep` also moves its packets.

    Each gap stays between `shortest` and `longest`. The same state gives the same step, so a step can
    be tried first and kept later.
    """
    room = np.empty(len(gaps))
    state = np.empty(1, np.uint64)
    for row in range(len(flows)):
        flow, state[0] = flows[row], states[row]
        first, last = edges[flow], edges[flow + 1]
        own, sides, trial = gaps[first:last], forward[first:last], room[: last - first]
        for attempt in range(TRIES_PER_STEP):
            _move(own, sides, low[flow], high[flow], 0.5 ** (attempt // 6), state, trial)
            moved = False
            for packet in range(len(own)):
                trial[packet] = min(max(trial[packet], shortest[first + packet]), longest[first + packet])
                moved |= trial[packet] != own[packet]
            if not moved:
                continue
            measure(trial, sides, features[row])
            if _outside(features[row], low[flow], high[flow]) == 0:
                for packet in range(len(own) * keep):
                    own[packet] = trial[packet]
                break
        else:
            measure(own, sides, features[row])
