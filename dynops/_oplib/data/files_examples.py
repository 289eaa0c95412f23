"""Files, checkpoints, readers and summaries. The paths are in TensorFlow's file system in memory."""

from typing import Any

from dynops._oplib.builds import before
from dynops._oplib.example_kit import example, grid, inst, new_path, noted, purpose
from dynops._oplib.scripts.source import Local, builtin, let, ops, tf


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
purpose("ReadFile", "Reads, or loads, the whole contents of a file from disk into a string of bytes.")

_NOTE = let("path", in_memory("note.txt"))
example("WriteFile", _NOTE, "film", after=(let("contents", tf.io.read_file(_NOTE)),))
purpose("WriteFile", "Writes, or saves, a string of bytes or text to a file on disk.")

example("MatchingFiles", PATTERN)
purpose("MatchingFiles", "Lists the files in a folder or directory whose names match a wildcard pattern (glob).")

example(
    "GenerateVocabRemapping",
    written("new.txt", "food\ngolf\nfilm\n", "new"),
    written("old.txt", "film\nfood\n", "old"),
    new_vocab_offset=0,
    num_new_vocab=3,
    remark="The line of each new word in the old file, or -1.",
)
purpose(
    "GenerateVocabRemapping", "Maps the ids of a new vocabulary file to those of an old one, as to reuse embeddings."
)

example("RecordInput", file_pattern=RECORDS, batch_size=2, file_buffer_size=3, file_parallelism=1)
purpose("RecordInput", "Gives batches of shuffled records from TFRecord files, without tf.data.")


_WEIGHTS = [[1.0, 2.0], [3.0, 4.0]]
_WHOLE = noted([""], "the whole tensor")
_RESTORE = ops.RestoreV2(dtypes=[tf.float32])
_READ = {"after": (let("weights", _RESTORE("ram://saved/model", ["weights"], [""])),)}


def _checkpoint(path: str, as_name: str = "prefix", name: str = "weights") -> Any:
    return let(as_name, f"ram://demo/{path}", lambda prefix: ops.SaveV2()(prefix, [name], [""], [_WEIGHTS]))


example("SaveV2", "ram://saved/model", ["weights"], _WHOLE, [_WEIGHTS], **_READ)
purpose("SaveV2", "Saves tensors, such as a model's weights, to a checkpoint on disk (torch.save).")

example("RestoreV2", _checkpoint("saved/model"), ["weights"], _WHOLE, dtypes=[tf.float32])
purpose("RestoreV2", "Loads tensors, such as a model's weights, from a checkpoint on disk (torch.load).")

example(
    "MergeV2Checkpoints",
    [_checkpoint("parts/a", "first"), _checkpoint("parts/b", "second", "bias")],
    "ram://merged/model",
    after=(let("bias", _RESTORE("ram://merged/model", ["bias"], [""])),),
)
purpose("MergeV2Checkpoints", "Merges the shards of a checkpoint into one.")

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
purpose(
    "LoadAndRemapMatrix",
    "Loads a matrix from a checkpoint with its rows and columns reordered, as to warm-start embeddings for a new "
    "vocabulary.",
)

_OLD = "ram://demo/old.ckpt"
_RESTORED = {"after": (let("weights", ops.Restore(dt=tf.float32)(_OLD, "weights")),)}
_SAVED = let("path", _OLD, lambda path: ops.Save()(path, ["weights"], [_WEIGHTS]))
example("Save", _OLD, ["weights"], [_WEIGHTS], **_RESTORED)
purpose("Save", "Saves tensors to a checkpoint file in the old V1 format.")

example("SaveSlices", _OLD, ["weights"], _WHOLE, [_WEIGHTS], **_RESTORED)
purpose("SaveSlices", "Saves parts of larger tensors to a checkpoint file in the old V1 format.")

example("Restore", _SAVED, "weights", dt=tf.float32)
purpose("Restore", "Loads one tensor from a checkpoint file in the old V1 format.")

example("RestoreSlice", _SAVED, "weights", noted("2 2 1,1:-", "of shape [2, 2]: one row from row 1"), dt=tf.float32)
purpose("RestoreSlice", "Loads part of a tensor from a checkpoint file in the old V1 format.")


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
purpose("TextLineReaderV2", "Makes a TensorFlow 1 reader that gives the lines of text files.")
purpose("FixedLengthRecordReaderV2", "Makes a TensorFlow 1 reader that gives records of a fixed number of bytes.")
purpose("TFRecordReaderV2", "Makes a TensorFlow 1 reader that gives the records of TFRecord files.")
purpose("WholeFileReaderV2", "Makes a TensorFlow 1 reader that gives each file whole.")
purpose("IdentityReaderV2", "Makes a TensorFlow 1 reader that gives back the strings in its queue.")

_FILES = _files(LINES).queue_ref
_READER = let("reader", ops.TextLineReaderV2()(), _RESET)
_STARTED = {"before": (LINES, ops.ReaderReadV2()(_READER, _FILES))}
example("ReaderReadV2 ReaderReadUpToV2", _READER, _FILES, 2, before=(LINES,))
purpose("ReaderReadV2", "Takes the next record from a TensorFlow 1 reader.")
purpose("ReaderReadUpToV2", "Takes up to a number of records from a TensorFlow 1 reader.")

example("ReaderNumRecordsProducedV2", _READER, **_STARTED)
example("ReaderNumWorkUnitsCompletedV2", _READER, before=(LINES, ops.ReaderReadUpToV2()(_READER, _FILES, 10)))
purpose("ReaderNumRecordsProducedV2", "Tells how many records a TensorFlow 1 reader has given.")
purpose("ReaderNumWorkUnitsCompletedV2", "Tells how many files a TensorFlow 1 reader has finished.")

_COUNT = {"after": (let("count", ops.ReaderNumRecordsProducedV2()(Local("reader"))),)}
example("ReaderResetV2", _READER, **_STARTED, **_COUNT)
purpose("ReaderResetV2", "Puts a TensorFlow 1 reader back to its start.")

_ECHO = let("reader", ops.IdentityReaderV2()(), _RESET)
_ONE_READ = ops.ReaderReadV2()(_ECHO, _files("any text").queue_ref)
example("ReaderSerializeStateV2", _ECHO, before=(_ONE_READ,))
purpose("ReaderSerializeStateV2", "Saves the position of a TensorFlow 1 reader as a string.")

_STATE = let("state", ops.ReaderSerializeStateV2()(_ECHO))
example("ReaderRestoreStateV2", _ECHO, _STATE, before=(_STATE, _ONE_READ), **_COUNT, remark="Back to before the read.")
purpose("ReaderRestoreStateV2", "Puts a TensorFlow 1 reader back to a saved position.")


_PARSED = {"after": (let("parsed", tf.compat.v1.Summary.FromString(inst.summary().numpy())),)}
_SOUND, _PICTURE = noted([[0.0, 0.5, 0.0, -0.5]], "[batch, sample]"), grid(1, 2, 2, 1)
example("ScalarSummary", ["loss", "accuracy"], [0.25, 0.9], **_PARSED)
purpose("ScalarSummary", "Makes a serialized summary of numbers, such as a loss, for TensorBoard.")

example("HistogramSummary", "weights", [1.0, 1.0, 2.0], **_PARSED)
purpose("HistogramSummary", "Makes a serialized summary of a tensor's distribution, for TensorBoard.")

example("ImageSummary", "picture", _PICTURE, **_PARSED)
purpose("ImageSummary", "Makes a serialized summary of images, for TensorBoard.")

example("AudioSummaryV2", "sound", _SOUND, 8000.0, **_PARSED)
purpose("AudioSummaryV2", "Makes a serialized summary of sound clips, for TensorBoard.")

example("TensorSummary", [1.0, 2.0], **_PARSED)
purpose("TensorSummary TensorSummaryV2", "Makes a serialized summary that holds any tensor, for TensorBoard.")

example("TensorSummaryV2", "weights", [1.0, 2.0], "", **_PARSED)
example("MergeSummary", [ops.ScalarSummary()("loss", 0.25), ops.ScalarSummary()("accuracy", 0.9)], **_PARSED)
purpose("MergeSummary", "Combines several serialized TensorBoard summaries into one.")


_FOLDER = ("ram://demo/events", 10, 1000, "")
_NEW = let("writer", ops.SummaryWriter(shared_name="log")())
WRITER = let("writer", ops.SummaryWriter(shared_name="log")(), lambda w: ops.CreateSummaryFileWriter()(w, *_FOLDER))
_LISTED = {"after": (let("files", tf.io.gfile.listdir("ram://demo/events")),)}
example("SummaryWriter", shared_name="log", after=(ops.CreateSummaryFileWriter()(inst.writer(), *_FOLDER),))
purpose("SummaryWriter", "Makes the handle of a writer of TensorBoard logs.")

example("CreateSummaryFileWriter", _NEW, *_FOLDER, **_LISTED)
purpose("CreateSummaryFileWriter", "Opens a writer of TensorBoard event files in a log folder.")

example(
    "CreateSummaryDbWriter", ops.SummaryWriter(shared_name="db")(), noted(":memory:", "SQLite"), "trial", "run", "me"
)
purpose("CreateSummaryDbWriter", "Opens a writer of TensorBoard summaries into an SQLite database.")

_LOG_FOLDER = let("folder", noted(new_path("ram://demo/log"), "a new folder in memory"))
_LOG = let(
    "writer",
    ops.SummaryWriter(shared_name=_LOG_FOLDER)(),
    lambda w: ops.CreateSummaryFileWriter()(w, _LOG_FOLDER, *_FOLDER[1:]),
)
_LAST_RECORD = builtin("list")(tf.data.TFRecordDataset(tf.io.gfile.glob(_LOG_FOLDER + "/*")))[-1]
_EVENT = let("event", tf.compat.v1.Event.FromString(_LAST_RECORD.numpy()))
_LOGGED = {"after": (ops.FlushSummaryWriter()(_LOG), _EVENT)}
_BUFFERED = ops.WriteScalarSummary()(_LOG, 1, "loss", 0.25)
example("FlushSummaryWriter CloseSummaryWriter", _LOG, before=(_BUFFERED,), after=(_EVENT,))
purpose("FlushSummaryWriter", "Makes a TensorBoard writer store the events that it has buffered.")
purpose("CloseSummaryWriter", "Flushes and closes a TensorBoard writer.")

example("WriteScalarSummary", _LOG, 1, "loss", 0.25, **_LOGGED)
purpose("WriteScalarSummary", "Logs a number, such as a loss or a metric, at a training step for TensorBoard to plot.")

example(
    "WriteHistogramSummary WriteSummary",
    _LOG,
    1,
    tag="weights",
    values=[1.0, 2.0],
    tensor=[1.0, 2.0],
    summary_metadata="",
    **_LOGGED,
)
purpose("WriteHistogramSummary", "Logs the distribution of a tensor, such as some weights, for TensorBoard.")
purpose("WriteSummary", "Logs any tensor at a training step for TensorBoard, as the functions of tf.summary do.")

example("WriteImageSummary", _LOG, 1, "picture", _PICTURE, noted([255, 0, 0], "for what is not finite"), **_LOGGED)
purpose("WriteImageSummary", "Logs images at a training step for TensorBoard.")

example("WriteAudioSummary", _LOG, 1, "sound", _SOUND, 8000.0, **_LOGGED)
purpose("WriteAudioSummary", "Logs sound clips at a training step for TensorBoard.")

example("WriteRawProtoSummary", _LOG, 1, ops.ScalarSummary()("loss", 0.25), **_LOGGED)
purpose("WriteRawProtoSummary", "Logs summaries that are serialized already, for TensorBoard.")

example("WriteGraphSummary", _LOG, 1, tf.Graph().as_graph_def().SerializeToString(), **_LOGGED)
purpose("WriteGraphSummary", "Logs a serialized graph for TensorBoard to draw.")

example("ImportEvent", _LOG, tf.compat.v1.Event(step=1, wall_time=0.0).SerializeToString(), **_LOGGED)
purpose("ImportEvent", "Adds a serialized Event to a TensorBoard log.")
