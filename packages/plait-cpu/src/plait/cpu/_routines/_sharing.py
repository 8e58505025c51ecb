"""How threads share a job, through a board of words that all of them see.

A job is cut into pieces, and each member of the team is dealt a run of them, so that it tends to
meet the data that it met in the last job. A member that has finished its own takes the others'.
Nobody waits for a member that has taken nothing, so a sleeping or missing one cannot hang a job.
"""

from .._simd._atomics import enter, exchange, give_way, pause, peek, publish, subtract
from .._simd._language import Floats, Ints, inline

# Words that different threads write are kept on different cache lines.
_LINE = 16
_TEAM, _BUSY = 1, 2  # The first word is the address of the entry of `lead`.
_ENTRY, _WORDS, _COUNT, _PIECES = range(_LINE, _LINE + 4)
_UNFINISHED = 2 * _LINE
_HANDS = 3 * _LINE

_PATIENCE = 1 << 17  # The looks that an idle worker takes before it sleeps: a few milliseconds.


@inline
def _take_piece(board: Ints, team: int, member: int, scratch: Floats) -> bool:
    for turn in range(member, member + team):
        owner = turn if turn < team else turn - team
        hand = board + (_HANDS + owner * _LINE)
        left = peek(hand)
        if left > 0 and exchange(hand, left, left - 1):
            # The job cannot end while this piece is unfinished, so only now is it safe to read.
            count, pieces = board[_COUNT], board[_PIECES]
            piece = (owner + 1) * pieces // team - left
            start, stop = piece * count // pieces, (piece + 1) * count // pieces
            enter(board[_ENTRY], board[_WORDS], start, stop, scratch)
            subtract(board + _UNFINISHED, 1)
            return True
    return False


@inline
def _idle(looks: int) -> None:
    pause()
    if looks % 128 == 127:
        give_way()


def lead(pieces: int, count: int, scratch: Floats, board: Ints, entry: int, words: int) -> None:
    """Post a job of `count` items, and work on it until it is done."""
    if not exchange(board + _BUSY, 0, 1):  # Another Python thread has the team.
        enter(entry, words, 0, count, scratch)
        return
    board[_ENTRY], board[_WORDS], board[_COUNT], board[_PIECES] = entry, words, count, pieces
    publish(board + _UNFINISHED, pieces)
    team = board[_TEAM]
    for member in range(team):
        dealt = (member + 1) * pieces // team - member * pieces // team
        publish(board + (_HANDS + member * _LINE), dealt)
    looks = 0
    while peek(board + _UNFINISHED) > 0:
        if not _take_piece(board, team, 0, scratch):
            looks += 1
            _idle(looks)
    publish(board + _BUSY, 0)


def serve(member: int, team: int, scratch: Floats, board: Ints) -> None:
    """Work on whatever is posted, until nothing has been for a while."""
    looks = 0
    while looks < _PATIENCE:
        looks = 0 if _take_piece(board, team, member, scratch) else looks + 1
        _idle(looks)
