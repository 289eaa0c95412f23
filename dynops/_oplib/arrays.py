"""Ops that move, count or transform the elements of arrays."""

from dynops._oplib.builds import before
from dynops._schema.rules import rules
from dynops._schema.terms import attr, product, rank, shape, size, values, when

_SCATTERS = "ScatterNd ScatterNdNonAliasingAdd TensorScatterUpdate TensorScatterAdd TensorScatterSub"
_SCATTERS += " TensorScatterMax TensorScatterMin"
_IN_PLACE = (f"ResourceScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max"))
rules(_SCATTERS, *_IN_PLACE, "GatherNd").allow("bad_indices_policy", "", "DEFAULT", "ERROR", "IGNORE")

_BATCH = attr("batch_dims")
rules("GatherV2").require(when(_BATCH != 0, (rank("indices") >= _BATCH) & (rank("indices") + _BATCH >= 0)))

rules("InplaceAdd InplaceSub InplaceUpdate").set(writes_to_input=True)

rules("SplitV").require(rank("size_splits") == 1, in_graphs=True)

_LENGTHS = values("fft_length")
for _axes, _suffix in enumerate(("", "2D", "3D"), 1):
    rules(f"RFFT{_suffix} IRFFT{_suffix}").require(
        when(size("input") > 0, _LENGTHS[-1] > 0),
        # Or the result is never written.
        when((product(shape("input")[:-_axes]) > 0) & (product(_LENGTHS) > 0), size("input") > 0),
    )

rules("RaggedBincount SparseBincount").require(when(size("weights") > 0, size("weights") >= size("values")))
rules("RandomIndexShuffle").require(attr("rounds") > 0, attr("rounds") % 2 == 0)
rules("NearestNeighbors").require(values("k") >= 0)

if before("2.22"):
    rules("Transpose ConjugateTranspose").require(values("perm") >= 0)
    rules(_SCATTERS).require(rank("updates") >= rank("indices") - 1)
    rules("SparseBincount").require(values("values") >= 0)
    rules("MatrixDiagV2 MatrixDiagV3 MatrixSetDiagV2 MatrixSetDiagV3").require(
        when(values("k")[0] != values("k")[-1], rank("diagonal") >= 2)
    )
