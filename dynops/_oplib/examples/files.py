"""Files, checkpoints, readers and summaries. The paths are in TensorFlow's file system in memory."""

from typing import Any

from dynops._examples.source import Local, let, ops, tf
from dynops._oplib.builds import before
from dynops._oplib.examples.kit import example, grid, inst, new_path, noted


def in_memory(name: str) -> Any:
    if before("2.22"):
        return noted(new_path(f"ram://demo/{name}"), "a new file in memory, where a write would append to an old one")
    return noted(f"ram://demo/{name}", "a file in memory")


def written(name: str, contents: Any, as_name: str = "path") -> Any:
    return let(as_name, in_memory(name), lambda path: tf.io.write_file(path, contents))


LINES, FIXED = written("lines.txt", "film\nfood\ngolf\n"), written("fixed.bin", "aaabbbccc")
RECORDS = let(
    "path",
    in_memory("records.tfrecord"),
    lambda path: ops.DatasetToTFRecord()(tf.data.Dataset.from_tensor_slices(["film", "food", "golf"]), path, ""),
)
PATTERN = noted(tf.sysconfig.get_lib() + "/*.py", "any pattern; this one finds a file of TensorFlow's")

example("ReadFile", LINES)
_NOTE = let("path", in_memory("note.txt"))
example("WriteFile", _NOTE, "film", after=(let("contents", tf.io.read_file(_NOTE)),))
example("MatchingFiles", PATTERN)
example(
    "GenerateVocabRemapping",
    written("new.txt", "food\ngolf\nfilm\n", "new"),
    written("old.txt", "film\nfood\n", "old"),
    new_vocab_offset=0,
    num_new_vocab=3,
    remark="The line of each new word in the old file, or -1.",
)
example("RecordInput", file_pattern=RECORDS, batch_size=2, file_buffer_size=3, file_parallelism=1)

_WEIGHTS = [[1.0, 2.0], [3.0, 4.0]]
_WHOLE = noted([""], "the whole tensor")
_RESTORE = ops.RestoreV2(dtypes=[tf.float32])
_READ = {"after": (let("weights", _RESTORE("ram://saved/model", ["weights"], [""])),)}


def _checkpoint(path: str, as_name: str = "prefix", name: str = "weights") -> Any:
    return let(as_name, f"ram://demo/{path}", lambda prefix: ops.SaveV2()(prefix, [name], [""], [_WEIGHTS]))


example("SaveV2", "ram://saved/model", ["weights"], _WHOLE, [_WEIGHTS], **_READ)
example("RestoreV2", _checkpoint("saved/model"), ["weights"], _WHOLE, dtypes=[tf.float32])
example(
    "MergeV2Checkpoints",
    [_checkpoint("parts/a", "first"), _checkpoint("parts/b", "second", "bias")],
    "ram://merged/model",
    after=(let("bias", _RESTORE("ram://merged/model", ["bias"], [""])),),
)
example(
    "LoadAndRemapMatrix",
    _checkpoint("saved/model"),
    "weights",
    noted([1, -1, 0], "the old row for each new one"),
    [],
    noted([9.0, 9.0], "for the row that has none"),
    num_rows=3,
    num_cols=2,
)
_OLD = "ram://demo/old.ckpt"
_RESTORED = {"after": (let("weights", ops.Restore(dt=tf.float32)(_OLD, "weights")),)}
_SAVED = let("path", _OLD, lambda path: ops.Save()(path, ["weights"], [_WEIGHTS]))
example("Save", _OLD, ["weights"], [_WEIGHTS], **_RESTORED)
example("SaveSlices", _OLD, ["weights"], _WHOLE, [_WEIGHTS], **_RESTORED)
example("Restore", _SAVED, "weights", dt=tf.float32)
example("RestoreSlice", _SAVED, "weights", noted("2 2 1,1:-", "of shape [2, 2]: one row from row 1"), dt=tf.float32)

# A reader keeps its place, and is known by its name, so each example resets it.
_RESET = ops.ReaderResetV2()


def _files(path: Any) -> Any:
    return let(
        "files", tf.queue.FIFOQueue(1, tf.string), lambda files: files.enqueue(path), lambda files: files.close()
    )


for _op, _path, _attrs in (
    ("TextLineReaderV2", LINES, {"skip_header_lines": 1}),
    ("FixedLengthRecordReaderV2", FIXED, {"record_bytes": 3}),
    ("TFRecordReaderV2", RECORDS, {}),
    ("WholeFileReaderV2", LINES, {}),
    ("IdentityReaderV2", "any text", {}),
):
    _first = let("first", ops.ReaderReadV2()(inst.reader_handle(), _files(_path).queue_ref))
    example(_op, **_attrs, before=(_files(_path),), after=(_RESET(inst.reader_handle()), _first))
_FILES = _files(LINES).queue_ref
_READER = let("reader", ops.TextLineReaderV2()(), _RESET)
_STARTED = {"before": (LINES, ops.ReaderReadV2()(_READER, _FILES))}
example("ReaderReadV2 ReaderReadUpToV2", _READER, _FILES, 2, before=(LINES,))
example("ReaderNumRecordsProducedV2 ReaderNumWorkUnitsCompletedV2", _READER, **_STARTED)
_COUNT = {"after": (let("count", ops.ReaderNumRecordsProducedV2()(Local("reader"))),)}
example("ReaderResetV2", _READER, **_STARTED, **_COUNT)
_ECHO = let("reader", ops.IdentityReaderV2()(), _RESET)
_ONE_READ = ops.ReaderReadV2()(_ECHO, _files("any text").queue_ref)
example("ReaderSerializeStateV2", _ECHO, before=(_ONE_READ,))
_STATE = let("state", ops.ReaderSerializeStateV2()(_ECHO))
example("ReaderRestoreStateV2", _ECHO, _STATE, before=(_STATE, _ONE_READ), **_COUNT, remark="Back to before the read.")

_PARSED = {"after": (let("summary", tf.compat.v1.Summary.FromString(inst.summary().numpy())),)}
_SOUND, _PICTURE = noted([[0.0, 0.5, 0.0, -0.5]], "[batch, sample]"), grid(1, 2, 2, 1)
example("ScalarSummary", ["loss", "accuracy"], [0.25, 0.9], **_PARSED)
example("HistogramSummary", "weights", [1.0, 1.0, 2.0], **_PARSED)
example("ImageSummary", "picture", _PICTURE, **_PARSED)
example("AudioSummaryV2", "sound", _SOUND, 8000.0, **_PARSED)
example("TensorSummary", [1.0, 2.0], **_PARSED)
example("TensorSummaryV2", "weights", [1.0, 2.0], "", **_PARSED)
example("MergeSummary", [ops.ScalarSummary()("loss", 0.25), ops.ScalarSummary()("accuracy", 0.9)], **_PARSED)

_FOLDER = ("ram://demo/events", 10, 1000, "")
_NEW = let("writer", ops.SummaryWriter(shared_name="log")())
WRITER = let("writer", ops.SummaryWriter(shared_name="log")(), lambda w: ops.CreateSummaryFileWriter()(w, *_FOLDER))
_LISTED = {"after": (let("files", tf.io.gfile.listdir("ram://demo/events")),)}
example("SummaryWriter", shared_name="log", after=(ops.CreateSummaryFileWriter()(inst.writer(), *_FOLDER),))
example("CreateSummaryFileWriter", _NEW, *_FOLDER, **_LISTED)
example(
    "CreateSummaryDbWriter", ops.SummaryWriter(shared_name="db")(), noted(":memory:", "SQLite"), "trial", "run", "me"
)
example("FlushSummaryWriter CloseSummaryWriter", WRITER)
example("WriteScalarSummary", WRITER, 1, "loss", 0.25)
example(
    "WriteHistogramSummary WriteSummary",
    WRITER,
    1,
    tag="weights",
    values=[1.0, 2.0],
    tensor=[1.0, 2.0],
    summary_metadata="",
)
example("WriteImageSummary", WRITER, 1, "picture", _PICTURE, noted([255, 0, 0], "for what is not finite"))
example("WriteAudioSummary", WRITER, 1, "sound", _SOUND, 8000.0)
example("WriteRawProtoSummary", WRITER, 1, ops.ScalarSummary()("loss", 0.25))
example("WriteGraphSummary", WRITER, 1, tf.Graph().as_graph_def().SerializeToString())
example("ImportEvent", WRITER, tf.compat.v1.Event(step=1, wall_time=0.0).SerializeToString())
