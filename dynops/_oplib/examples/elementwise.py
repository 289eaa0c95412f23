"""Ops that work on each element by itself."""

from dynops._examples.source import tf
from dynops._oplib.examples.kit import example, noted

_SIGNED, _POSITIVE, _UNIT = [-2.0, -0.5, 0.0, 1.5], [0.25, 1.0, 4.0], [-0.5, 0.0, 0.9]
_NAN, _INF = float("nan"), float("inf")

example("Abs Neg Sign Square Exp Sinh Cosh Tanh Asinh Atan Erf Erfc Dawsn FresnelCos FresnelSin", _SIGNED)
example("Relu Elu Selu Softplus Softsign Sigmoid BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1", _SIGNED)
example("Sqrt Rsqrt Reciprocal Inv Log Expint Spence Digamma", _POSITIVE)
example("BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1", _POSITIVE)
example("Acos Asin Atanh Erfinv", _UNIT)
example("Acosh", [1.5, 2.0, 10.0])
example("Sin Cos Tan", noted([0.0, 0.5236, 0.7854, 3.1416], "radians: 0, 30, 45 and 180 degrees"))
example("Expm1 Log1p", [1e-10, 1.0], remark="It stays exact near 0, where adding 1 would lose the value.")
example("Lgamma", [1.0, 3.0, 5.0], remark="The logarithms of 0!, 2! and 4!.")
example("Ndtri", [0.025, 0.5, 0.975], remark="The quantiles of the standard normal distribution.")
example("Ceil Floor", [-1.5, 0.2, 2.7])
example("Rint Round", [-1.7, 0.5, 1.5, 2.5], remark="A half goes to the even neighbour.")
example("Relu6", [-1.0, 3.0, 8.0])
example("LeakyRelu", _SIGNED, alpha=0.1)
example("IsFinite IsInf IsNan", [1.0, _INF, _NAN])
example("L2Loss", [3.0, 4.0], remark="Half the sum of the squares.")

example("Add AddV2 Sub Mul Maximum Minimum SquaredDifference", [[1.0, 2.0], [3.0, 4.0]], noted([2.5, 0.5], "broadcast"))
example("RealDiv", [7.0, -7.0], 2.0)
example("Div TruncateDiv", [7, -7], 2, remark="Integers are rounded towards 0.")
example("FloorDiv", [7, -7], 2, remark="It rounds down, as Python's // does.")
example("FloorMod", [7, -7], 3, remark="The result has the sign of y, as with Python's %.")
example("Mod TruncateMod", [7, -7], 3, remark="The result has the sign of x, as in C.")
example("DivNoNan", [1.0, 1.0], [4.0, 0.0], remark="Where y is 0, the result is 0.")
example("MulNoNan", [3.0, _INF], [2.0, 0.0], remark="Where y is 0, the result is 0, whatever x is.")
example("Xdivy Xlogy", [0.0, 3.0], [0.0, 2.0], remark="Where x is 0, the result is 0, whatever y is.")
example("Xlog1py", [0.0, 3.0], [-1.0, 1.0], remark="x * log(1 + y), but 0 where x is 0.")
example("Pow", [2.0, 9.0, 10.0], [3.0, 0.5, -1.0])
example("Atan2", [1.0, 1.0, -1.0], [1.0, -1.0, -1.0], remark="The angle of each point (x, y), in any quadrant.")
example("NextAfter", [1.0, 1.0], [2.0, 0.0], remark="The neighbour of x1 among floats, towards x2.")
example("Igamma Igammac IgammaGradA", noted([1.0, 2.0, 5.0], "the shapes of three gamma distributions"), 2.0)
example("RandomGammaGrad", [1.0, 2.0], [0.5, 3.0], remark="How each sample would move with its alpha.")
example("Betainc", [1.0, 2.0], [1.0, 3.0], [0.5, 0.5], remark="The distribution functions of Beta(a, b) at x.")
example("Polygamma", noted([0.0, 1.0, 2.0], "which derivative of the digamma function"), 1.0)
example("Zeta", [2.0, 4.0], 1.0, remark="With q = 1 it is Riemann's: pi**2 / 6 and pi**4 / 90.")
example("ClipByValue", [-3.0, 0.5, 7.0], 0.0, 1.0)
example("ClipByValue", [-3.0, 0.5, 7.0], [0.0, 0.1, 0.2], [1.0, 2.0, 3.0])

example("Equal NotEqual Less LessEqual Greater GreaterEqual", [1, 2, 3], 2)
example("ApproximateEqual", [1.0, 1.0], [1.001, 1.1], tolerance=0.01)
example("LogicalAnd LogicalOr", [True, True, False, False], [True, False, True, False])
example("LogicalNot", [True, False])
example("BitwiseAnd BitwiseOr BitwiseXor", noted([12, 5], "0b1100, 0b0101"), noted([10, 3], "0b1010, 0b0011"))
example("Invert PopulationCount", tf.constant([0, 7, 255], tf.uint8))
example("LeftShift RightShift", [12, -12], 2)
example("Select", [True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]], remark="A vector chooses whole rows.")
example("Select SelectV2", [True, False, True], [1.0, 2.0, 3.0], [-1.0, -2.0, -3.0])

example("Complex", [1.0, 3.0], [0.0, -4.0])
example("Angle ComplexAbs Conj Imag Real", tf.constant([3 + 4j, 1j], tf.complex64))
example("Cast", [-1.7, 0.2, 2.9], DstT=tf.int32, remark="Floats are rounded towards 0.")
example("Bitcast", [1.0, -2.0], type=tf.uint8, remark="The four bytes of each float.")
example("Bitcast", [[1.0, 2.0], [3.0, 4.0]], type=tf.float64)

_UPSTREAM = noted([1.0, 2.0, 3.0], "the gradient with respect to the forward op's result")
for _op, _results in (
    ("Inv Reciprocal Rsqrt Sqrt", [0.5, 1.0, 2.0]),
    ("Sigmoid Tanh", [0.1, 0.5, 0.9]),
):
    example(" ".join(f"{name}Grad" for name in _op.split()), noted(_results, "the forward op's result"), _UPSTREAM)
example("EluGrad SeluGrad", _UPSTREAM, noted([-0.5, 0.5, 2.0], "the forward op's result"))
example("ReluGrad Relu6Grad LeakyReluGrad SoftplusGrad SoftsignGrad", _UPSTREAM, noted([-1.0, 2.0, 8.0], "its input"))
