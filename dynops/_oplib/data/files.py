"""Ops on files, checkpoints and summaries."""

from dynops._core.schema.records import Running
from dynops._oplib.builds import ASSUMES_RANK, ASSUMES_SIZE, before, scalars
from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import (
    declared_flat,
    refuse,
)
from dynops._repairs.terms.vocabulary import attr, bytes_in, dim, rank, size, values, when

library("SaveV2").require(bytes_in("tensor_names") > 0, why="The empty name is that of the checkpoint's header.")
library("RestoreSlice").require(size("shape_and_slice") >= 1, why=ASSUMES_SIZE)
library("LoadAndRemapMatrix").require(rank("col_remapping") == 1, why=ASSUMES_RANK)
scalars("ReaderReadUpToV2", "num_records").require(
    values("num_records") >= 0, why="The kernel makes room for that many, and ends the process if it cannot."
)
library("RecordInput").require(
    attr("file_buffer_size") != 0, attr("file_parallelism") != 0, why="No record would ever be read."
)

scalars("CreateSummaryDbWriter", "db_uri experiment_name run_name user_name")
scalars("ImportEvent", "event")
scalars("WriteGraphSummary", "step tensor")
scalars("WriteHistogramSummary", "step tag")
scalars("WriteSummary", "step tag summary_metadata")
scalars("WriteScalarSummary", "step tag").require(size("value") >= 1, why=ASSUMES_SIZE)
scalars("WriteAudioSummary", "step tag sample_rate").require(rank("tensor") >= 2, why=ASSUMES_RANK)
scalars("WriteImageSummary", "step tag").require(
    when(dim("tensor", 0) > 0, dim("tensor", 1) * dim("tensor", 2) > 0),
    why="The encoder ends the process on an image without pixels.",
)

if before("2.22"):
    scalars("LoadAndRemapMatrix", "old_tensor_name")
    library("RecordInput").require(attr("batch_size") >= 0, why="It is a dim of the result.")

library("ReaderReadV2 ReaderReadUpToV2").add(Running(waits=True))

refuse("LoadAndRemapMatrix", "It initializes a variable from a checkpoint.")

declared_flat("LoadAndRemapMatrix")
