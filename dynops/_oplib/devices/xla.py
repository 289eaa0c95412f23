"""Ops for XLA and TPUs. Here only their shape functions run."""

from dynops._oplib.builds import ASSUMES_RANK
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import rank

# With a shape too many, these write past the last output.
library("InfeedDequeueTuple").same_length("dtypes", "shapes", spare="dtypes")
library("XlaCallModule").same_length("Tout", "Sout", spare="Tout")

_COMBINER = "XlaSparseDenseMatmulCustomCombinerOnTcGradWith{}CsrInput"
library("XlaSparseGradientsStack").require(rank("unstacked_gradients") >= 1, why=ASSUMES_RANK)
library(_COMBINER.format("")).require(rank("activation_gradients") >= 1, rank("tables") >= 1, why=ASSUMES_RANK)
library(*(_COMBINER.format(f"{name}And") for name in ("Adagrad", "AdagradMomentum", "Adam", "Ftrl", "Sgd"))).require(
    rank("activation_gradients") >= 1, rank("embedding_table") >= 1, why=ASSUMES_RANK
)
