"""A chunk's sentences, with a warning for each in which a span cuts a word."""

from tokenloom.building.encoder import RecordList, read_records
from tokenloom.core.log import Log
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.tasks.tagging.spans import CutSentence


def read(decoder: Decoder, chunk: Chunk, log: Log) -> RecordList:
    sentences = read_records(decoder, chunk, log)
    for each in sentences:
        if isinstance(each, CutSentence):
            log.add("warning", "span-cuts-word", each.line, each.warning)
    return sentences
