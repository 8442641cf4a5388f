"""A chunk's sentences, with a warning for each in which a span cuts a word."""

from tokenloom.building.encoder import RecordList, read_records
from tokenloom.core.log import Log
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.tasks.tagging.spans import CUTS_WORD, CutSentence


def read(decoder: Decoder, chunk: Chunk, log: Log) -> RecordList:
    own = Log(log.file, log.findings, log.counts)
    sentences = read_records(decoder, chunk, own)
    # `tokenloom.read` only counts such sentences. Here a warning for each takes the count's place.
    for tally in own.tallies:
        if tally.code != CUTS_WORD.code:
            log.tally(tally.level, tally.code, tally.line or 0, tally.message, tally.count)
    for each in sentences:
        if isinstance(each, CutSentence):
            log.add("warning", CUTS_WORD.code, each.line, each.warning)
    return sentences
