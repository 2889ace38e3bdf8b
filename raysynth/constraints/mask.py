"""The mask: the states that each row's answers so far have closed, with one bit for each state."""

import numpy as np

from raysynth.encoding.graph import Node, VariableGraph

WORD = 32  # bits


def pack(flags: np.ndarray) -> np.ndarray:
    """The last axis as bits of words."""
    padded = np.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % WORD)])
    return np.packbits(np.ascontiguousarray(padded), axis=-1, bitorder="little").view("<u4")


def unpack(words: np.ndarray, size: int) -> np.ndarray:
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=size, bitorder="little").view(bool)


def words_of(node: Node) -> slice:
    """The words that hold the bits of this variable's states."""
    return slice(node.span.start // WORD, (node.span.stop - 1) // WORD + 1)


def own_bits(node: Node) -> np.ndarray:
    """Those words, with only this variable's bits set."""
    return pack(np.arange(words_of(node).start * WORD, node.span.stop) >= node.span.start)


class Mask:
    def __init__(self, graph: VariableGraph, rows: int) -> None:
        self.words = np.zeros((-(-graph.starts[-1] // WORD), rows), dtype=np.uint32)

    def close(self, closed: np.ndarray, states: np.ndarray, first: int) -> None:
        """In each row, close the packed states `closed[state]`, from about the `first` one on.

        A state of -1 closes nothing.
        """
        table = np.pad(closed[:, first // WORD :].T, [(0, 0), (0, 1)])
        for word in np.flatnonzero(table.any(axis=1)):
            self.words[first // WORD + word] |= table[word].take(states)

    def count_open(self, node: Node) -> np.ndarray:
        closed = np.bitwise_count(self.words[words_of(node)] & own_bits(node)[:, None])
        return node.encoder.size - closed.sum(axis=0, dtype=np.int32)

    def open_states(self, node: Node, rows: np.ndarray) -> np.ndarray:
        """Flags, states by these rows."""
        words = self.words[words_of(node)].take(rows, axis=1)
        octets = words.view(np.uint8).reshape(len(words), -1, 4).transpose(0, 2, 1)
        bits = np.arange(node.encoder.size) + node.span.start % WORD
        flags = octets.reshape(4 * len(words), -1)[bits // 8]
        flags &= (1 << bits % 8).astype(np.uint8)[:, None]
        return flags == 0
