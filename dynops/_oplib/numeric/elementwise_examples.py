"""Ops that work on each element by itself."""

from dynops._oplib.example_kit import example, noted, purpose
from dynops._oplib.scripts.source import tf

_SIGNED, _POSITIVE, _UNIT = [-2.0, -0.5, 0.0, 1.5], [0.25, 1.0, 4.0], [-0.5, 0.0, 0.9]
_NAN, _INF = float("nan"), float("inf")

example("Abs Neg Sign Square Exp Sinh Cosh Tanh Asinh Atan Erf Erfc Dawsn FresnelCos FresnelSin", _SIGNED)
purpose("Abs", "Gives the absolute value, or magnitude, of each number, which makes negative ones positive (np.abs).")
purpose("Neg", "Negates each number, which flips its sign: -x (np.negative).")
purpose("Sign", "Tells whether each number is negative, zero or positive, as -1, 0 or 1 (np.sign).")
purpose("Square", "Multiplies each number by itself (np.square).")
purpose("Exp", "Raises e to the power of each number: the exponential function (np.exp).")
purpose("Sinh", "Gives the hyperbolic sine of each number (np.sinh).")
purpose("Cosh", "Gives the hyperbolic cosine of each number (np.cosh).")
purpose(
    "Tanh", "Squashes each number to between -1 and 1 with the hyperbolic tangent, an activation function (np.tanh)."
)
purpose("Asinh", "Gives the inverse hyperbolic sine of each number (np.arcsinh).")
purpose("Atan", "Gives the arctangent, or inverse tangent, of each number, in radians (np.arctan).")
purpose(
    "Erf",
    "Gives the Gauss error function, from which the normal distribution's CDF and GELU follow (scipy.special.erf).",
)
purpose("Erfc", "Gives the complementary error function, 1 - erf(x), accurately in the tail (scipy.special.erfc).")
purpose("Dawsn", "Gives Dawson's integral of each number (scipy.special.dawsn).")
purpose("FresnelCos", "Gives the Fresnel cosine integral of each number (scipy.special.fresnel).")
purpose("FresnelSin", "Gives the Fresnel sine integral of each number (scipy.special.fresnel).")

example("Relu Elu Selu Softplus Softsign Sigmoid BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1", _SIGNED)
purpose(
    "Relu", "Sets negative values to zero and keeps the others: the rectified linear activation function, max(x, 0)."
)
purpose("Elu", "Applies the exponential linear activation function, which levels off at -1 for negative inputs.")
purpose("Selu", "Applies the scaled exponential linear activation function of self-normalizing networks.")
purpose("Softplus", "Applies log(1 + exp(x)), a smooth ReLU activation whose result is always positive.")
purpose("Softsign", "Applies the activation function x / (1 + abs(x)), which lies between -1 and 1.")
purpose(
    "Sigmoid",
    "Squashes each number to between 0 and 1 with the logistic function, turning a logit into a probability (expit).",
)
purpose("BesselI0", "Gives the modified Bessel function of the first kind, of order 0 (np.i0).")
purpose("BesselI0e", "Gives the modified Bessel function of the first kind, of order 0, scaled by exp(-abs(x)).")
purpose("BesselI1", "Gives the modified Bessel function of the first kind, of order 1.")
purpose("BesselI1e", "Gives the modified Bessel function of the first kind, of order 1, scaled by exp(-abs(x)).")
purpose("BesselJ0", "Gives the Bessel function of the first kind, of order 0.")
purpose("BesselJ1", "Gives the Bessel function of the first kind, of order 1.")

example("Sqrt Rsqrt Reciprocal Inv Log Expint Spence Digamma", _POSITIVE)
purpose("Sqrt", "Gives the square root of each number (np.sqrt).")
purpose("Rsqrt", "Gives one over the square root of each number, its inverse square root (torch.rsqrt).")
purpose("Reciprocal", "Gives one over each number, 1 / x, which is its multiplicative inverse (np.reciprocal).")
purpose("Inv", "Gives 1 / x for each number; it is an older name of Reciprocal.")
purpose("Log", "Gives the natural logarithm, ln, of each number (np.log).")
purpose("Expint", "Gives the exponential integral Ei of each number (scipy.special.expi).")
purpose("Spence", "Gives Spence's function, the dilogarithm, of each number (scipy.special.spence).")
purpose("Digamma", "Gives the digamma function, psi, which is the derivative of Lgamma (scipy.special.digamma).")

example("BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1", _POSITIVE)
purpose("BesselK0", "Gives the modified Bessel function of the second kind, of order 0.")
purpose("BesselK0e", "Gives the modified Bessel function of the second kind, of order 0, scaled by exp(x).")
purpose("BesselK1", "Gives the modified Bessel function of the second kind, of order 1.")
purpose("BesselK1e", "Gives the modified Bessel function of the second kind, of order 1, scaled by exp(x).")
purpose("BesselY0", "Gives the Bessel function of the second kind, of order 0.")
purpose("BesselY1", "Gives the Bessel function of the second kind, of order 1.")

example("Acos Asin Atanh Erfinv", _UNIT)
purpose("Acos", "Gives the arccosine, or inverse cosine, of each number: an angle in radians (np.arccos).")
purpose("Asin", "Gives the arcsine, or inverse sine, of each number: an angle in radians (np.arcsin).")
purpose("Atanh", "Gives the inverse hyperbolic tangent of each number (np.arctanh).")
purpose("Erfinv", "Gives the inverse of the error function (scipy.special.erfinv).")

example("Acosh", [1.5, 2.0, 10.0])
purpose("Acosh", "Gives the inverse hyperbolic cosine of each number (np.arccosh).")

example("Sin Cos Tan", noted([0.0, 0.5236, 0.7854, 3.1416], "radians: 0, 30, 45 and 180 degrees"))
purpose("Sin", "Gives the sine of each angle, in radians (np.sin).")
purpose("Cos", "Gives the cosine of each angle, in radians (np.cos).")
purpose("Tan", "Gives the tangent of each angle, in radians (np.tan).")

example("Expm1 Log1p", [1e-10, 1.0], remark="It stays exact near 0, where adding 1 would lose the value.")
purpose("Expm1", "Gives exp(x) - 1, the exponential minus one, accurately for small numbers (np.expm1).")
purpose("Log1p", "Gives log(1 + x), the logarithm of one plus a number, accurately for small ones (np.log1p).")

example("Lgamma", [1.0, 3.0, 5.0], remark="The logarithms of 0!, 2! and 4!.")
purpose("Lgamma", "Gives the logarithm of the gamma function, as for the log of a factorial (scipy.special.gammaln).")

example("Ndtri", [0.025, 0.5, 0.975], remark="The quantiles of the standard normal distribution.")
purpose(
    "Ndtri",
    "Gives the quantiles of the standard normal distribution: its inverse CDF, or probit (scipy.stats.norm.ppf).",
)

example("Ceil Floor", [-1.5, 0.2, 2.7])
purpose("Ceil", "Rounds each number up to the next whole number, its ceiling (np.ceil).")
purpose("Floor", "Rounds each number down to a whole number (np.floor).")

example("Rint Round", [-1.7, 0.5, 1.5, 2.5], remark="A half goes to the even neighbour.")
purpose("Rint", "Rounds each float to the closest whole number, with halves going to the even one (np.rint).")
purpose("Round", "Rounds each number to the nearest integer, with halves going to the even one (np.round).")

example("Relu6", [-1.0, 3.0, 8.0])
purpose("Relu6", "Applies the ReLU activation capped at 6, as mobile networks do.")

example("LeakyRelu", _SIGNED, alpha=0.1)
purpose("LeakyRelu", "Applies the ReLU activation with a small slope for negative inputs.")

example("IsFinite IsInf IsNan", [1.0, _INF, _NAN])
purpose("IsFinite", "Checks which values are finite, that is, neither NaN nor infinite (np.isfinite).")
purpose("IsInf", "Checks which values are positive or negative infinity (np.isinf).")
purpose("IsNan", "Checks which values are NaN, not a number, as to detect missing data (np.isnan).")

example("L2Loss", [3.0, 4.0], remark="Half the sum of the squares.")
purpose(
    "L2Loss", "Gives half the sum of the squares of all elements, the penalty of weight decay or L2 regularization."
)


example("Add AddV2 Sub Mul Maximum Minimum SquaredDifference", [[1.0, 2.0], [3.0, 4.0]], noted([2.5, 0.5], "broadcast"))
purpose("Add", "Adds two tensors element by element, and joins strings too; AddV2 is the usual op for numbers.")
purpose("AddV2", "Adds two tensors element by element, x plus y, with broadcasting (np.add).")
purpose("Sub", "Subtracts one tensor from another element by element, giving the difference x minus y (np.subtract).")
purpose(
    "Mul",
    "Multiplies two tensors element by element, x times y, as to scale by a number: the Hadamard product "
    "(np.multiply).",
)
purpose("Maximum", "Takes the larger of two tensors at each position, element by element (np.maximum).")
purpose("Minimum", "Takes the smaller of two tensors at each position, element by element (np.minimum).")
purpose(
    "SquaredDifference",
    "Squares the difference of two tensors, as for the mean squared error (MSE) or a squared distance.",
)

example("RealDiv", [7.0, -7.0], 2.0)
purpose(
    "RealDiv",
    "Divides one tensor of floats by another, element by element, giving their ratio or quotient (np.divide).",
)

example("Div TruncateDiv", [7, -7], 2, remark="Integers are rounded towards 0.")
purpose("Div", "Divides element by element, and rounds the quotient of integers towards zero.")
purpose("TruncateDiv", "Divides and rounds towards zero, as integer division does in C.")

example("FloorDiv", [7, -7], 2, remark="It rounds down, as Python's // does.")
purpose("FloorDiv", "Divides and rounds down: Python's integer division, x // y (np.floor_divide).")

example("FloorMod", [7, -7], 3, remark="The result has the sign of y, as with Python's %.")
purpose(
    "FloorMod", "Gives the remainder after division, with the sign of the divisor: Python's modulo, x % y (np.mod)."
)

example("Mod TruncateMod", [7, -7], 3, remark="The result has the sign of x, as in C.")
purpose("Mod TruncateMod", "Gives the remainder after division, with the sign of the dividend, as in C (np.fmod).")

example("DivNoNan", [1.0, 1.0], [4.0, 0.0], remark="Where y is 0, the result is 0.")
purpose("DivNoNan", "Divides safely: where the denominator is zero the result is 0, which avoids NaN and infinity.")

example("MulNoNan", [3.0, _INF], [2.0, 0.0], remark="Where y is 0, the result is 0, whatever x is.")
purpose(
    "MulNoNan",
    "Multiplies safely: where the second factor is zero the result is 0, even if the first is NaN or infinite.",
)

example("Xdivy Xlogy", [0.0, 3.0], [0.0, 2.0], remark="Where x is 0, the result is 0, whatever y is.")
purpose("Xdivy", "Divides x by y, but gives 0 wherever x is 0.")
purpose(
    "Xlogy", "Gives x * log(y), but 0 wherever x is 0, as an entropy or a KL divergence needs (scipy.special.xlogy)."
)

example("Xlog1py", [0.0, 3.0], [-1.0, 1.0], remark="x * log(1 + y), but 0 where x is 0.")
purpose("Xlog1py", "Gives x * log(1 + y), but 0 wherever x is 0 (scipy.special.xlog1py).")

example("Pow", [2.0, 9.0, 10.0], [3.0, 0.5, -1.0])
purpose("Pow", "Raises each number to a power, or exponent: x ** y (np.power).")

example("Atan2", [1.0, 1.0, -1.0], [1.0, -1.0, -1.0], remark="The angle of each point (x, y), in any quadrant.")
purpose(
    "Atan2",
    "Gives the angle, or direction, of each point (x, y) in any quadrant, as for polar coordinates (np.arctan2).",
)

example("NextAfter", [1.0, 1.0], [2.0, 0.0], remark="The neighbour of x1 among floats, towards x2.")
purpose("NextAfter", "Gives the next float that can be represented after each number, towards another (np.nextafter).")

example("Igamma Igammac IgammaGradA", noted([1.0, 2.0, 5.0], "the shapes of three gamma distributions"), 2.0)
purpose(
    "Igamma",
    "Gives the regularized lower incomplete gamma function, the gamma distribution's CDF (scipy.special.gammainc).",
)
purpose("Igammac", "Gives the regularized upper incomplete gamma function (scipy.special.gammaincc).")
purpose("IgammaGradA", "Gives the derivative of Igamma with respect to its parameter a.")

example("RandomGammaGrad", [1.0, 2.0], [0.5, 3.0], remark="How each sample would move with its alpha.")
purpose("RandomGammaGrad", "Gives the derivative of a gamma sample with respect to its shape parameter.")

example("Betainc", [1.0, 2.0], [1.0, 3.0], [0.5, 0.5], remark="The distribution functions of Beta(a, b) at x.")
purpose(
    "Betainc", "Gives the regularized incomplete beta function, the beta distribution's CDF (scipy.special.betainc)."
)

example("Polygamma", noted([0.0, 1.0, 2.0], "which derivative of the digamma function"), 1.0)
purpose("Polygamma", "Gives a derivative of the digamma function, such as the trigamma (scipy.special.polygamma).")

example("Zeta", [2.0, 4.0], 1.0, remark="With q = 1 it is Riemann's: pi**2 / 6 and pi**4 / 90.")
purpose("Zeta", "Gives the Hurwitz zeta function, of which Riemann's is a case (scipy.special.zeta).")

example("ClipByValue", [-3.0, 0.5, 7.0], 0.0, 1.0)
purpose(
    "ClipByValue", "Limits, or caps, values to a range between a minimum and a maximum bound (np.clip, torch.clamp)."
)

example("ClipByValue", [-3.0, 0.5, 7.0], [0.0, 0.1, 0.2], [1.0, 2.0, 3.0])

example("Equal NotEqual Less LessEqual Greater GreaterEqual", [1, 2, 3], 2)
purpose(
    "Equal", "Compares two tensors element by element, and tells where they are the same, or match: x == y (np.equal)."
)
purpose("NotEqual", "Compares two tensors element by element, and tells where they differ: x != y (np.not_equal).")
purpose("Less", "Compares element by element, and tells where x is smaller than y, or below a threshold (np.less).")
purpose("LessEqual", "Compares element by element, and tells where x is at most y (np.less_equal).")
purpose(
    "Greater", "Compares element by element, and tells where x is larger than y, or above a threshold (np.greater)."
)
purpose("GreaterEqual", "Compares element by element, and tells where x is at least y (np.greater_equal).")

example("ApproximateEqual", [1.0, 1.0], [1.001, 1.1], tolerance=0.01)
purpose("ApproximateEqual", "Tells where two tensors are close, or almost equal, within a tolerance (np.isclose).")

example("LogicalAnd LogicalOr", [True, True, False, False], [True, False, True, False])
purpose("LogicalAnd", "Combines two boolean masks, and is true where both are (np.logical_and).")
purpose("LogicalOr", "Combines two boolean masks, and is true where either is (np.logical_or).")

example("LogicalNot", [True, False])
purpose("LogicalNot", "Inverts, or negates, a boolean mask, swapping true and false (np.logical_not).")

example("BitwiseAnd BitwiseOr BitwiseXor", noted([12, 5], "0b1100, 0b0101"), noted([10, 3], "0b1010, 0b0011"))
purpose("BitwiseAnd", "Keeps the bits that are set in both of two integers: x & y.")
purpose("BitwiseOr", "Keeps the bits that are set in either of two integers.")
purpose("BitwiseXor", "Keeps the bits that differ between two integers: the exclusive or, x ^ y.")

example("Invert PopulationCount", tf.constant([0, 7, 255], tf.uint8))
purpose("Invert", "Flips every bit of each integer: the bitwise not, ~x (np.invert).")
purpose("PopulationCount", "Counts the bits that are set to one in each integer, as for a Hamming distance (popcount).")

example("LeftShift RightShift", [12, -12], 2)
purpose("LeftShift", "Shifts the bits of each integer to the left: x << y.")
purpose("RightShift", "Shifts the bits of each integer to the right: x >> y.")

example("Select", [True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]], remark="A vector chooses whole rows.")
purpose("Select", "Chooses elements or whole rows from one of two tensors by a condition, without broadcasting.")

example("Select SelectV2", [True, False, True], [1.0, 2.0, 3.0], [-1.0, -2.0, -3.0])
purpose(
    "SelectV2",
    "Chooses each element from one of two tensors by a condition, as to replace NaNs or masked values with zeros "
    "(np.where, masked_fill).",
)


example("Complex", [1.0, 3.0], [0.0, -4.0])
purpose("Complex", "Builds complex numbers from their real and imaginary parts (torch.complex).")

example("Angle ComplexAbs Conj Imag Real", tf.constant([3 + 4j, 1j], tf.complex64))
purpose("Angle", "Gives the phase, or argument, of each complex number, in radians (np.angle).")
purpose(
    "ComplexAbs", "Gives the magnitude, or modulus, of each complex number, such as a spectrum's amplitude (np.abs)."
)
purpose("Conj", "Gives the complex conjugate of each number (np.conj).")
purpose("Imag", "Gives the imaginary part of each complex number (np.imag).")
purpose("Real", "Gives the real part of each complex number (np.real).")

example("Cast", [-1.7, 0.2, 2.9], DstT=tf.int32, remark="Floats are rounded towards 0.")
purpose(
    "Cast",
    "Converts a tensor to another data type, such as floats to integers or booleans to floats, changing its dtype "
    "(NumPy's astype).",
)

example("Bitcast", [1.0, -2.0], type=tf.uint8, remark="The four bytes of each float.")
purpose("Bitcast", "Reinterprets the bytes of a tensor as another dtype, without changing any bit (NumPy's view).")

example("Bitcast", [[1.0, 2.0], [3.0, 4.0]], type=tf.float64)

_UPSTREAM = noted([1.0, 2.0, 3.0], "the gradient with respect to the forward op's result")
for _op, _results in (
    ("Inv Reciprocal Rsqrt Sqrt", [0.5, 1.0, 2.0]),
    ("Sigmoid Tanh", [0.1, 0.5, 0.9]),
):
    example(" ".join(f"{name}Grad" for name in _op.split()), noted(_results, "the forward op's result"), _UPSTREAM)
purpose("InvGrad", "The backward pass of Inv.")
purpose("ReciprocalGrad", "The backward pass of Reciprocal.")
purpose("RsqrtGrad", "The backward pass of Rsqrt.")
purpose("SqrtGrad", "The backward pass of Sqrt.")
purpose("SigmoidGrad", "The backward pass of Sigmoid.")
purpose("TanhGrad", "The backward pass of Tanh.")

example("EluGrad SeluGrad", _UPSTREAM, noted([-0.5, 0.5, 2.0], "the forward op's result"))
purpose("EluGrad", "The backward pass of Elu.")
purpose("SeluGrad", "The backward pass of Selu.")

example("ReluGrad Relu6Grad LeakyReluGrad SoftplusGrad SoftsignGrad", _UPSTREAM, noted([-1.0, 2.0, 8.0], "its input"))
purpose("ReluGrad", "The backward pass of Relu.")
purpose("Relu6Grad", "The backward pass of Relu6.")
purpose("LeakyReluGrad", "The backward pass of LeakyRelu.")
purpose("SoftplusGrad", "The backward pass of Softplus.")
purpose("SoftsignGrad", "The backward pass of Softsign.")
